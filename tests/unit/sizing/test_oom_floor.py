"""The recommender's word that a target comes from an OOM kill reaches the webhook."""

import pytest
from msgspec.structs import replace

from recommender.controller.status import oom_floor
from recommender.estimators.percentile import Rules, estimate
from recommender.history.aggregate import History
from recommender.history.oom import OomFloor
from recommender.history.tuning import Tuning
from tests.support.sizing import MIB, born, box, pod, shapes, target, vpa


@pytest.mark.parametrize(("used", "limit"), [(500, "1200Mi"), (1190, "12000Mi")])
def test_the_ratio_is_left_out_while_the_floor_sets_the_target(used, limit):
    history = History(Tuning())
    history.add_memory("web-0", 1e9, used * MIB, Tuning())
    history.floor = OomFloor(1200 * MIB, 1000 * MIB, 1200 * MIB, 1e9, 0, 1e9, 1e9)
    condition = oom_floor({"app": {"memory": estimate(history, "memory", Rules(), 1)}})
    autoscaler = vpa(target(memory="1200Mi"))
    status = replace(autoscaler.status, conditions=(condition,) if condition else ())
    sized = born(pod(box(memory="100Mi/1000Mi")), replace(autoscaler, status=status))
    assert shapes(sized) == f"100m 1200Mi/{limit}"
