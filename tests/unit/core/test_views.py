import pytest

from podfit.sandbox import objects
from vpa_core.api.codec import convert
from vpa_core.api.conditions import merge_conditions
from vpa_core.api.footprint import footprint, reserved, total_requests
from vpa_core.api.meta import Condition, api_time
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.selector import Selector
from vpa_core.api.vpa import Vpa
from vpa_core.kube.errors import ApiError
from vpa_core.state.overrides import OVERRIDES_ANNOTATION, read_overrides

LABELS = {"app": "web", "cores": "8"}


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": values}


@pytest.mark.parametrize(
    ("rule", "matches"),
    [
        (("app", "In", "db", "web"), True),
        (("tier", "In", "web"), False),
        (("app", "NotIn", "web"), False),
        (("tier", "NotIn", "web"), True),
        (("app", "Exists"), True),
        (("tier", "Exists"), False),
        (("app", "DoesNotExist"), False),
        (("tier", "DoesNotExist"), True),
        (("cores", "Gt", "7"), True),
        (("cores", "Gt", "8"), False),
        (("cores", "Lt", "10"), True),
        (("app", "Lt", "10"), False),
        (("tier", "Lt", "10"), False),
        (("cores", "Gt"), False),
        (("app", "Like", "web"), False),
    ],
)
def test_selector_expressions(rule, matches):
    assert convert({"matchExpressions": [requirement(*rule)]}, Selector).matches(LABELS) is matches


@pytest.mark.parametrize(("wanted", "matches"), [(None, True), (LABELS, True), (LABELS | {"x": ""}, False)])
def test_selector_labels(wanted, matches):
    assert convert({"matchLabels": wanted}, Selector).matches(LABELS) is matches


def affinity(*terms):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def tainted(effect):
    return {"taints": [{"key": "gpu", "value": "yes", "effect": effect}]}


WEB, DB = ({"matchExpressions": [requirement("app", "In", app)]} for app in ("web", "db"))


@pytest.mark.parametrize(
    ("node", "pod", "is_eligible"),
    [
        ({}, {"nodeSelector": {"app": "web"}}, True),
        ({}, {"nodeSelector": {"app": "db"}}, False),
        ({}, affinity(DB, WEB), True),
        ({}, affinity(DB), False),
        ({}, affinity({}), False),
        ({}, affinity(WEB | {"matchFields": [requirement("metadata.name", "In", "one")]}), True),
        ({}, affinity(WEB | {"matchFields": [requirement("metadata.name", "In", "two")]}), False),
        (tainted("NoSchedule"), {}, False),
        (tainted("PreferNoSchedule"), {}, True),
        (tainted("NoExecute"), {"tolerations": [{"operator": "Exists"}]}, True),
        (tainted("NoExecute"), {"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        (tainted("NoExecute"), {"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        (tainted("NoExecute"), {"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}, False),
        ({"unschedulable": True}, {}, False),
        ({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, True),
    ],
)
def test_node_eligibility(node, pod, is_eligible):
    node = convert({"metadata": {"name": "one", "labels": LABELS}, "spec": node}, Node)
    assert node.is_eligible_for(convert({"spec": pod}, Pod)) is is_eligible


def cpu(size, name="app", **fields):
    return objects.container(name, cpu=size, **fields)


def running(size, pending=None):
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    return {"containerStatuses": [cpu(size)], "conditions": conditions}


SIDECAR = cpu("50m", "sidecar", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "status", "millicores"),
    [
        ({"containers": [cpu("100m"), cpu("20m", "b"), cpu(None, "c")]}, {}, 120),
        ({"initContainers": [cpu("500m", "init"), SIDECAR]}, {}, 500),
        ({"initContainers": [SIDECAR, cpu("500m", "init")]}, {}, 550),
        ({"initContainers": [SIDECAR, cpu("10m", "init")]}, {}, 150),
        ({"resources": {"requests": {"cpu": "1"}}, "overhead": {"cpu": "5m"}}, {}, 1005),
        ({"resources": {"requests": {"memory": "1Gi"}}}, {}, 100),
        ({}, running("300m"), 300),
        ({}, running("30m", "Deferred"), 100),
        ({}, running("30m", "Infeasible"), 30),
    ],
)
def test_what_a_pod_reserves(spec, status, millicores):
    pod = convert({"spec": {"containers": [cpu("100m")], **spec}, "status": status}, Pod)
    assert reserved(pod, "cpu") == millicores


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [({}, 100), ({"overhead": {"cpu": "5m"}}, 105), ({"resources": {"requests": {"cpu": "1"}}}, 1000)],
)
def test_total_requests_follow_the_spec_whatever_the_pod_runs_with(spec, millicores):
    status = running("3", "Infeasible")
    pod = convert({"spec": {"containers": [cpu("100m")], **spec}, "status": status}, Pod)
    assert total_requests(pod) == {"cpu": millicores, "memory": 100 * 2**20}


@pytest.mark.parametrize(("size", "millicores"), [("100m", 0), ("100m/200m", 205)])
def test_overhead_adds_only_to_a_limit_that_is_set(size, millicores):
    pod = convert({"spec": {"containers": [cpu(size)], "overhead": {"cpu": "5m"}}}, Pod)
    assert footprint(pod, "cpu", limits=True) == millicores


def test_conditions_keep_other_writers_entries_and_their_own_clock():
    theirs, ours = (Condition(kind, "True", last_transition_time=api_time(1)) for kind in ("Z", "A"))
    stored = (theirs, ours)
    assert merge_conditions(stored, ["A"], [Condition("A", "True")], 9) is stored
    assert merge_conditions(stored, ["A"], [], 9) == (theirs,)
    reworded, kept = merge_conditions(stored, ["A"], [Condition("A", "True", "Why")], 9)
    assert (reworded.reason, reworded.since, kept) == ("Why", 1, theirs)
    assert merge_conditions(stored, ["A"], [Condition("A", "False")], 9)[0].since == 9


def held_vpa(annotation):
    entries = [objects.recommendation(name, cpu="500m", memory="500") for name in ("app", "other")]
    status = {"recommendation": {"containerRecommendations": entries}}
    return convert(
        objects.vpa("web", annotations={OVERRIDES_ANNOTATION: annotation}) | {"status": status}, Vpa
    )


@pytest.mark.parametrize("text", ["", "{", "{}", '[{"container": "app"}]', "[" * 10_000])
def test_unreadable_overrides_count_as_none(text):
    assert read_overrides(held_vpa(text)) == ()


@pytest.mark.parametrize(
    ("status", "body", "is_transient", "is_unauthorized"),
    [
        (502, b"<html>\xff", True, False),
        (503, b"", True, False),
        (429, b"{}", True, False),
        (403, b'{"message": "User \\"u\\" cannot list resource \\"pods\\""}', False, True),
        (403, b'{"message": "exceeded quota: q"}', False, False),
        (0, b'{"code": 410}', False, False),
    ],
)
def test_errors(status, body, is_transient, is_unauthorized):
    error = ApiError.from_answer(status, body)
    assert (error.is_transient, error.is_unauthorized) == (is_transient, is_unauthorized)
