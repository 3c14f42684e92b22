"""Which containers are recommended for while the workload has no pods."""

from recommender.controller.registry import VpaState
from recommender.history.aggregate import History
from recommender.history.tuning import Tuning
from tests.support.sizing import box, pod, target, vpa
from vpa_core.api.meta import Key

NOW = 1767225600


def restored(state, **ages):
    for name, age in ages.items():
        history = History(Tuning())
        history.add_cpu("web-0", NOW - age, 100)
        state.adopt(name, history)
    return state


def containers(state, autoscaler, *pods):
    state.update_containers(autoscaler, pods, sidecars=True)
    return set(state.containers)


def test_checkpoints_that_arrive_one_by_one_all_count_until_a_pod_says_otherwise():
    state = restored(VpaState(Key("shop", "web")), app=0)
    assert containers(state, vpa()) == {"app"}
    assert containers(restored(state, proxy=600), vpa(target("100m"))) == {"app", "proxy"}
    assert containers(state, vpa(target("100m")), pod(box())) == {"app"}


def test_after_a_restart_a_renamed_container_stays_out_and_a_late_checkpoint_counts():
    state = restored(VpaState(Key("shop", "web")), app=0, proxy=0, renamed=3600)
    assert containers(state, vpa(target("100m"))) == {"app", "proxy"}
