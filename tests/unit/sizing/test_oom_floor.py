"""The recommender's hint that a target comes from an OOM kill reaches the webhook."""

import pytest

from recommender.history.oom import OomFloor
from tests.support.learning import history_of, recommending
from tests.support.plans import NOW
from tests.support.sizing import MIB, born, box, pod


@pytest.mark.parametrize(("used", "ratio"), [(500, 1), (1190, 10)])
def test_the_ratio_is_left_out_while_the_floor_sets_the_target(used, ratio):
    history = history_of(0, memory=used * MIB)
    history.floor = OomFloor(1200 * MIB, 1000 * MIB, 1200 * MIB, NOW, 0, NOW, NOW)
    sized = born(pod(box(memory="100Mi/1000Mi")), recommending(history)).spec.containers[0].resources
    assert sized.requests["memory"] >= 1200 * MIB
    assert sized.limits["memory"] == ratio * sized.requests["memory"]
