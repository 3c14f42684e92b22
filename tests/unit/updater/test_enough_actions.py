from tests.support.plans import NOW, OWNER, oom, outcomes, pod, settled, vpa
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.snapshot import Snapshot


def plans(*pods, enough):
    snapshot = Snapshot(vpa=vpa(memory="250Mi"), pods=pods, replicas={OWNER: len(pods)})
    policy = Policy(skip_budget=True)
    return plan_workload(snapshot, policy, NOW, enough), plan_workload(snapshot, policy, NOW)


def test_a_short_plan_has_the_first_actions_of_the_whole_one():
    short, whole = plans(*(pod(name) for name in "abcd"), settled(memory="250Mi"), enough=2)
    assert len(whole.actions) == 4
    assert short.actions == whole.actions[:2]
    assert outcomes(short) == outcomes(whole) | {"c": "SiblingsSettling", "d": "SiblingsSettling"}


def test_no_rescue_is_left_to_the_next_plan():
    dying = (pod(name, memory="100Mi/100Mi", ready=False, status=oom(waiting=True)) for name in "abc")
    short, _ = plans(*dying, enough=1)
    assert outcomes(short) == dict.fromkeys("abc", "Resize")
