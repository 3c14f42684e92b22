import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.plans import (
    NOW,
    condition,
    outcomes,
    plan,
    pod,
    room,
    settled,
    sizes_record,
    step_for,
    vpa,
)
from updater.plan.planner import plan_workload
from updater.plan.policy import Policy
from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff, Snapshot, Webhook
from vpa_core.api.codec import convert
from vpa_core.api.meta import Ref
from vpa_core.api.namespace_limits import LimitRange
from vpa_core.api.neighbours import Pdb, PodGroup
from vpa_core.api.sizing_context import SizingContext
from vpa_core.state.originals import format_originals
from vpa_core.state.records import format_record

RECREATE = vpa("Recreate")
MEMBER = {"schedulingGroup": {"podGroupName": "gang"}}


@pytest.mark.parametrize(
    "annotations",
    [
        {"karpenter.sh/do-not-disrupt": "true"},
        {"karpenter.sh/do-not-disrupt": "4h"},
        {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
    ],
)
def test_a_protected_pod_is_resized_but_neither_evicted_nor_restarted(annotations):
    assert outcomes(plan(RECREATE, pod(annotations=annotations), settled()))["a"] == "DoNotDisrupt"
    assert (
        outcomes(plan(vpa(), pod(annotations=annotations, restart_for=["cpu"]), settled()))["a"]
        == "DoNotDisrupt"
    )
    assert outcomes(plan(vpa(), pod(annotations=annotations), settled()))["a"] == "Resize"


@pytest.mark.parametrize(
    ("value", "age", "outcome", "until"),
    [
        ("1h30m", 3600, "DoNotDisrupt", NOW + 1800),
        ("1h", 3600, "Evict", None),
        ("1s", None, "DoNotDisrupt", None),
        *((value, None, "Evict", None) for value in ("false", "", "0s", "-4h", "1d", "9999999h")),
    ],
)
def test_karpenters_timed_protection_runs_from_the_pods_start(value, age, outcome, until):
    marked = pod(annotations={"karpenter.sh/do-not-disrupt": value}, age=age or 3600)
    if age is None:
        marked = replace(marked, status=replace(marked.status, start_time=None))
    found = plan(RECREATE, marked, settled())
    assert (outcomes(found)["a"], found.review_at) == (outcome, until)


@pytest.mark.parametrize(
    ("change", "request_", "outcome"),
    [
        ("TargetHigherThanRequests", "100m", "Evict"),
        ("TargetHigherThanRequests", "500m", "EvictionRequirementsNotMet"),
        ("TargetLowerThanRequests", "500m", "Evict"),
        ("TargetLowerThanRequests", None, "Evict"),
    ],
)
def test_eviction_requirements(change, request_, outcome):
    the_vpa = vpa(
        "Recreate", update={"evictionRequirements": [{"resources": ["cpu"], "changeRequirement": change}]}
    )
    assert outcomes(plan(the_vpa, pod(cpu=request_), settled()))["a"] == outcome


@pytest.mark.parametrize(
    ("windows", "outcome", "until"),
    [
        ("Mon 11:00-13:00", "Evict", None),
        ("Mon-Fri 22:00-06:00", "OutsideDisruptionWindow", NOW + 10 * 3600),
        ("whenever", "OutsideDisruptionWindow", None),
    ],
)
def test_windows_confine_evictions(windows, outcome, until):
    the_vpa = vpa("Recreate", annotations={"podfit/disruption-windows": windows})
    found = plan(the_vpa, pod(), settled(), policy=Policy(windows="Sun 00:00-01:00"))
    assert (outcomes(found)["a"], found.review_at) == (outcome, until)


@pytest.mark.parametrize(
    ("spec", "evictions"),
    [
        (None, 0),
        ({"disruptionMode": "PodGroup"}, 0),
        ({"disruptionMode": {"all": {}}}, 0),
        ({"disruptionMode": "Pod", "schedulingPolicy": {"gang": {"minCount": 4}}}, 0),
        ({"disruptionMode": {"single": {}}, "schedulingPolicy": {"gang": {"minCount": 3}}}, 1),
        ({"schedulingPolicy": {"basic": {}}}, 1),
    ],
)
def test_a_gang_is_resized_in_place_and_never_broken(spec, evictions):
    groups = {} if spec is None else {"gang": convert({"spec": spec}, PodGroup)}

    def count(outcome, mode, **options):
        members = [pod(name, **MEMBER, **options) for name in "abcd"]
        return list(outcomes(plan(vpa(mode), *members, pod_groups=groups)).values()).count(outcome)

    assert count("Evict", "Recreate") == evictions
    assert bool(count("Resize", "InPlace", restart_for=["cpu"])) == bool(evictions)
    assert count("Resize", "InPlace") == 4


@pytest.mark.parametrize(
    ("status", "ready", "outcome"),
    [
        ({"disruptionsAllowed": 0}, True, "BlockedByPDB"),
        ({"disruptionsAllowed": 1}, True, "Evict"),
        ({"currentHealthy": 1, "desiredHealthy": 1}, False, "Evict"),
        ({"currentHealthy": 1, "desiredHealthy": 2}, False, "BlockedByPDB"),
    ],
)
def test_pdbs(status, ready, outcome):
    pdbs = [convert(objects.pdb("web") | {"status": status}, Pdb), convert(objects.pdb("other"), Pdb)]
    assert outcomes(plan(RECREATE, pod(ready=ready), settled(), pdbs=pdbs))["a"] == outcome


@pytest.mark.parametrize(
    ("webhook", "outcome"),
    [
        (Webhook("stale Lease"), "WebhookUnavailable"),
        (Webhook(is_reached=False), "WebhookUnavailable"),
        (Webhook(is_reached=None), "CheckingWebhook"),
    ],
)
def test_an_eviction_needs_the_webhook(webhook, outcome):
    assert outcomes(plan(RECREATE, pod(), settled(), webhook=webhook))["a"] == outcome


@pytest.mark.parametrize(
    ("working_sets", "outcome"),
    [
        ({}, "CheckingUsage"),
        ({"a": {}}, "Evict"),
        ({"a": {"app": 95 * 2**20}}, "EvictionWithoutGain"),
        ({"a": {"app": 2**20}}, "Evict"),
    ],
)
def test_a_replacement_must_have_room_for_the_working_set(working_sets, outcome):
    assert (
        outcomes(plan(RECREATE, pod(memory="1Gi/1Gi"), settled(), working_sets=working_sets))["a"] == outcome
    )


def test_a_replacement_of_the_same_size_is_no_gain():
    capped = vpa("Recreate", policies=[{"containerName": "*", "controlledValues": "RequestsOnly"}])
    assert outcomes(plan(capped, pod(cpu="100m/100m"), settled()))["a"] == "EvictionWithoutGain"


def evicted(seconds_ago, strikes=0, confirmed=False, gone=None, **size):
    record = {"at": int(NOW - seconds_ago), "pod": "gone", "sizes": sizes_record(**size), "strikes": strikes}
    record["goneAt"] = int(NOW - gone) if gone else 0
    return vpa(
        "Recreate",
        annotations={"podfit/last-eviction": record | {"newest": int(NOW - 3000), "isConfirmed": confirmed}},
    )


@pytest.mark.parametrize(
    ("the_vpa", "webhook", "outcome", "until"),
    [
        (evicted(10), Webhook(), "ReplacementUnchanged", NOW + 590),
        (evicted(600), Webhook(), "Evict", None),
        (evicted(600, strikes=2), Webhook(), "ReplacementUnchanged", NOW + 1800),
        (evicted(10), Webhook(last_failure=NOW - 5), "Evict", None),
    ],
)
def test_an_unchanged_replacement_pauses_evictions_with_back_off(the_vpa, webhook, outcome, until):
    found = plan(the_vpa, pod(), pod("new", age=5), webhook=webhook)
    assert (outcomes(found)["a"], found.review_at) == (outcome, until)


def from_the_webhook(name, given="100m", **options):
    originals = format_originals(pod(), given=pod(cpu=given))
    return pod(name, annotations={"podfit/original-resources": originals}, **options)


@pytest.mark.parametrize(
    ("newcomer", "first", "blames_the_webhook"),
    [
        pytest.param(pod("new", age=0), "Evict", True, id="a short outage"),
        pytest.param(from_the_webhook("new", age=0), "Evict", False, id="a target that moved back"),
        pytest.param(from_the_webhook("new", "200m", age=0), None, False, id="another webhook undid it"),
    ],
)
def test_one_unchanged_replacement_may_be_chance_but_two_are_not(newcomer, first, blames_the_webhook):
    def after(record):
        annotations = {"podfit/last-eviction": format_record(record)}
        return plan(vpa("Recreate", annotations=annotations), newcomer, settled())

    found = after(step_for(plan(RECREATE, from_the_webhook("a"), settled())).record)
    assert outcomes(found)["new"] == (first or "ReplacementUnchanged")
    if first:
        assert step_for(found, "new").record.strikes == 1
        found = after(replace(step_for(found, "new").record, pod="gone", newest=int(NOW - 1)))
    assert outcomes(found)["new"] == "ReplacementUnchanged"
    assert ("webhook" in step_for(found, "new").message) == blames_the_webhook


@pytest.mark.parametrize(("count", "outcome"), [(100, "Evict"), (101, "EvictionWithoutGain")])
def test_a_pod_that_the_webhook_would_not_size_is_not_evicted(count, outcome):
    crowd = pod(initContainers=[objects.container(f"c{number}") for number in range(count - 1)])
    assert outcomes(plan(RECREATE, crowd, settled()))["a"] == outcome


def test_nor_is_one_with_more_requests_than_the_webhook_reads():
    hoarder = {"name": "setup", "resources": {"limits": {f"example.com/r{n}": "1" for n in range(1000)}}}
    assert outcomes(plan(RECREATE, pod(initContainers=[hoarder]), settled()))["a"] == "EvictionWithoutGain"


@pytest.mark.parametrize(
    ("tolerations", "terms", "values", "is_spared"),
    [(100, 100, 100, False), (200, 1, 1, True), (0, 201, 1, True), (0, 1, 10_001, True)],
)
def test_nor_is_one_with_too_much_to_compare_with_each_node(tolerations, terms, values, is_spared):
    term = {"matchExpressions": [{"key": "zone", "operator": "NotIn", "values": ["far"] * values}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term] * terms}}
    choosy = pod(tolerations=[{"key": "spot"}] * tolerations, affinity={"nodeAffinity": required})
    assert (outcomes(plan(RECREATE, choosy, settled()))["a"] == "EvictionWithoutGain") == is_spared


def test_a_replacement_that_lost_the_size_which_its_predecessor_was_given_is_no_success():
    grown = pod(cpu="150m", annotations={"podfit/original-resources": sizes_record()})
    record = format_record(step_for(plan(RECREATE, grown, settled())).record)
    found = plan(vpa("Recreate", annotations={"podfit/last-eviction": record}), pod("new", age=0), settled())
    assert outcomes(found)["new"] == "ReplacementUnchanged"


def test_a_replacement_that_never_comes_holds_the_workload_at_the_size_that_was_accepted():
    pods = [pod(name) for name in "abcde"]
    assert outcomes(plan(evicted(10), *pods, replicas=6))["a"] == "AwaitingReplacement"
    found = plan(evicted(61, gone=60), *pods, replicas=6)
    assert [(override.bound, dict(override.requests)) for override in found.overrides] == [
        ("ceiling", {"cpu": 100})
    ]
    assert "Evict" not in outcomes(found).values()


@pytest.mark.parametrize(("age", "floors"), [(30, []), (600, [{"cpu": 500}])])
def test_a_smaller_replacement_that_is_not_ready_spares_the_others(age, floors):
    old = [pod(name, cpu="500m") for name in "abcde"]
    found = plan(evicted(age, cpu="500m"), *old, settled("new", age=age, ready=False))
    assert [dict(override.requests) for override in found.overrides] == floors
    assert all(outcomes(found)[name] != "Evict" for name in "abcde")


def test_a_pod_that_was_slow_to_end_leaves_its_owner_a_whole_minute():
    found = plan(evicted(300), pod(), pod("b"), replicas=3)
    assert (found.overrides, found.review_at) == ((), NOW + 60)
    assert f'"goneAt":{int(NOW)}' in found.annotations["podfit/last-eviction"]


def test_a_stateful_set_that_waits_for_an_unready_pod_has_refused_nothing():
    owner = Ref("apps/v1", "StatefulSet", "web")
    assert not plan(evicted(61, gone=60), pod(owner=owner, ready=False), replicas=2).overrides


def test_a_pod_under_two_pdbs_is_held_and_both_are_named():
    roomy = objects.pdb("web") | {"status": {"disruptionsAllowed": 1}}
    pdbs = [convert(roomy | {"metadata": {"name": name}}, Pdb) for name in ("one", "two")]
    step = step_for(plan(RECREATE, pod(), settled(), pdbs=pdbs))
    assert (step.reason, step.message[-8:]) == ("BlockedByPDB", "one, two")


def test_an_eviction_that_another_worker_is_sending_counts_as_the_one_that_grows():
    sending = {"b-uid": Backoff(Reason.RESIZING, "under way", None, may_be_disrupted=True)}
    found = plan(evicted(10), settled("new", age=5), *(pod(name) for name in "abcdefg"), backoffs=sending)
    assert "Evict" not in outcomes(found).values()


@pytest.mark.parametrize(
    "limit",
    [
        {"type": "Container", "max": {"cpu": "100m"}},
        {"type": "Pod", "max": {"cpu": "100m"}},
        {"type": "Container", "min": {"cpu": "100m"}},
        {"type": "Pod", "min": {"cpu": "100m"}},
    ],
)
@pytest.mark.parametrize("mode", ["Recreate", "InPlaceOrRecreate"])
def test_a_limit_range_that_caps_the_target_to_the_request_leaves_the_pod_alone(limit, mode):
    the_vpa = vpa(mode, cpu="200m" if "max" in limit else "50m")
    pods = [pod(name, cpu="100m/100m") for name in "abc"]
    sizing_context = SizingContext(
        limit_ranges=[convert({"spec": {"limits": [limit]}}, LimitRange)], pods=pods
    )
    found = plan_workload(Snapshot(vpa=the_vpa, pods=pods, sizing_context=sizing_context), Policy(), NOW)
    assert set(outcomes(found).values()) == {"EvictionWithoutGain" if mode == "Recreate" else "Trimmed"}


@pytest.mark.parametrize(("later", "is_kept"), [(7200, True), (86400, False)])
def test_a_hold_after_a_refusal_lasts_a_day_whatever_the_nodes_do(later, is_kept):
    held = vpa(
        "Recreate",
        annotations={"podfit/holds": plan(evicted(61, gone=60), replicas=1).annotations["podfit/holds"]},
    )
    assert bool(plan(held, pod(), pod("b"), nodes=room(), now=NOW + later).overrides) == is_kept


def test_the_only_replica_not_coming_back_sets_a_hold_too():
    assert plan(evicted(61, gone=60), replicas=1).overrides


def test_a_changed_replacement_is_confirmed_so_that_later_trouble_is_not_laid_on_the_eviction():
    found = plan(evicted(10, cpu="500m"), settled(), settled("new", age=5))
    assert '"isConfirmed":true' in found.annotations["podfit/last-eviction"]
    confirmed = evicted(900, confirmed=True, cpu="500m")
    assert not plan(confirmed, settled(), replicas=2).overrides
    assert not plan(confirmed, settled(), settled("new", age=890, ready=False)).overrides


@pytest.mark.parametrize(("since", "reason"), [(0, "AwaitingReplacement"), (60, "ReplacementUnschedulable")])
def test_no_second_pod_is_evicted_while_one_waits_for_a_node(since, reason):
    stranded = settled(
        "new", nodeName="", conditions=[condition("PodScheduled", "Unschedulable", since, "False")]
    )
    found = outcomes(plan(RECREATE, *(pod(name) for name in "abcde"), stranded))
    assert {found[name] for name in "abcde"} == {reason}


@pytest.mark.parametrize(("free", "outcome"), [("0", "EvictionWithoutGain"), ("3", "Evict")])
def test_a_daemon_sets_pod_is_not_evicted_for_room_that_its_node_lacks(free, outcome):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node"]}]}
    pinned = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    pods = [pod(name, owner=Ref("apps/v1", "DaemonSet", "web"), affinity=pinned) for name in "ab"]
    assert outcomes(plan(vpa("Recreate", cpu="3"), *pods, nodes=room(free_cpu=free)))["a"] == outcome


@pytest.mark.parametrize("spec", [{}, {"preemptionPolicy": "Never"}, {"priority": 1000}])
def test_in_a_full_cluster_one_pod_at_most_is_evicted_to_grow(spec):
    pods = [settled("new", age=5), *(pod(name, **spec) for name in "abcdefg")]
    found = outcomes(plan(evicted(10), *pods, nodes=room(free_cpu="0")))
    assert list(found.values()).count("Evict") == 1
