"""How the planner chooses among a pod's options."""

from tests.support.plans import NOW, outcomes, plan, pod, settled, sizes_record, step_for, vpa
from tests.support.sizing import shapes
from updater.plan.policy import Policy
from updater.plan.snapshot import Webhook

RESTARTS = {"restart_for": ["memory"]}


def test_where_a_restart_is_blocked_the_rest_of_the_resize_goes_ahead():
    the_vpa = vpa(memory="200Mi")
    assert shapes(step_for(plan(the_vpa, pod(**RESTARTS))).goal) == "200m 100Mi"
    assert outcomes(plan(the_vpa, settled("a", **RESTARTS))) == {"a": "BelowMinReplicas"}


def test_where_a_restart_only_waits_its_turn_the_pod_is_not_resized_twice():
    found = plan(vpa(memory="200Mi"), pod(**RESTARTS), pod("b", **RESTARTS))
    assert outcomes(found) == {"a": "Resize", "b": "SiblingsSettling"}


def test_a_vetoed_option_spends_no_budget():
    protected = pod(annotations={"karpenter.sh/do-not-disrupt": "true"})
    assert outcomes(plan(vpa("Recreate"), protected, pod("b"))) == {"a": "DoNotDisrupt", "b": "Evict"}


def test_a_plan_says_which_facts_it_lacks():
    large = pod(memory="1Gi/1Gi")
    assert plan(vpa(), large).needs == {"usage": [large]}
    assert "webhook_probe" in plan(vpa("Recreate"), pod(), settled(), webhook=Webhook(is_reached=None)).needs
    assert not plan(vpa(), pod()).needs


def test_a_change_of_overrides_does_not_end_the_back_off_after_a_futile_eviction():
    futile = {"at": int(NOW - 60), "pod": "gone", "sizes": sizes_record(), "newest": 0}
    expired = {
        "container": "app",
        "bound": "floor",
        "requests": {"cpu": "1m"},
        "target": {"cpu": "1m"},
        "since": 1,
    }
    the_vpa = vpa("Recreate", annotations={"podfit/last-eviction": futile, "podfit/holds": [expired]})
    found = plan(the_vpa, pod(), pod("b"))
    assert set(outcomes(found).values()) == {"ReplacementUnchanged"}
    assert found.annotations == {"podfit/holds": None}


def test_the_pause_after_a_futile_eviction_is_a_setting():
    futile = {"at": int(NOW - 60), "pod": "gone", "sizes": sizes_record(), "newest": 0}
    the_vpa = vpa("Recreate", annotations={"podfit/last-eviction": futile})
    assert plan(the_vpa, pod(), pod("b"), policy=Policy(eviction_pause=90)).review_at == NOW + 30
