"""Sizing in place."""

import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.hints import hinted
from tests.support.sizing import (
    LIMITS_TOO,
    MIB,
    OPTIONS,
    applied,
    around,
    born,
    box,
    limit_range,
    pod,
    reasons,
    running,
    shape,
    shapes,
    sidecar,
    target,
    vpa,
)
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.originals import as_running
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.running_pod import size_running_pod, with_requests
from vpa_core.state.hints import Hint

USUAL = vpa(target("200m", "200Mi"))
WITH_LIMITS = vpa(target("200m", "200Mi"), policy=LIMITS_TOO)
REQUESTS_ONLY = {"controlledValues": "RequestsOnly"}
GUARANTEED = box("500m/500m", "1Gi/1Gi")
OLD, NEW = around(server_version=(1, 33)), around(server_version=(1, 36))


def resized(submitted, autoscaler, context=None, **how):
    view = submitted if submitted.spec.node_name else running(submitted)
    return size_running_pod(view, autoscaler, context or around(), OPTIONS, **how)


REACHED = {
    "limits follow": (pod(box("100m/150m", "100Mi/200Mi")), USUAL, around(), "200m/300m 200Mi/400Mi"),
    "Guaranteed stays so": (pod(GUARANTEED), WITH_LIMITS, around(), "200m/200m 200Mi/200Mi"),
    "a missing request is added": (pod(box(None)), USUAL, around(), "200m 200Mi"),
    "one request stays just under its limit": (
        pod(box("100m/200m", "100Mi/200Mi")),
        vpa(target("300m", "300Mi"), policy=REQUESTS_ONLY),
        around(),
        "199m/200m 200Mi/200Mi",
    ),
    "a ratio that rounds to one": (
        pod(box("1/1001m", "1Gi/1Gi")),
        WITH_LIMITS,
        around(),
        "199m/200m 200Mi/200Mi",
    ),
    "a native sidecar": (
        pod(box(), initContainers=[sidecar()]),
        vpa(target("200m", name="proxy")),
        around(),
        "100m 100Mi, 200m 10Mi",
    ),
    "an injected sidecar is left alone": (
        pod(box(), box(name="mesh"), annotations={"vpaObservedContainers": "app"}),
        vpa(target("200m"), target("9", name="mesh")),
        around(),
        "200m 100Mi, 100m 100Mi",
    ),
    "an illegible list of containers hides none": (
        pod(annotations={"vpaObservedContainers": "a;b"}),
        USUAL,
        around(),
        "200m 200Mi",
    ),
    "boosted CPU is left alone": (born(pod(), vpa(boost=9)), USUAL, around(), "900m 200Mi"),
    "1.33 raises a memory limit": (pod(box(memory="100Mi/200Mi")), USUAL, OLD, "200m 200Mi/400Mi"),
    "1.33 lowers one with a restart": (
        pod(box(memory="1Gi/2Gi", restart_for=["memory"])),
        WITH_LIMITS,
        OLD,
        "200m 200Mi/400Mi",
    ),
    "a LimitRange that holds the limit is no obstacle on 1.33": (
        pod(box(memory="1Gi/2Gi")),
        USUAL,
        around(limit_range(min={"memory": "1Gi"}), server_version=(1, 33)),
        "200m 1Gi/2Gi",
    ),
    "a Windows pod at its target": (
        pod(box("200m", "200Mi"), os={"name": "windows"}),
        USUAL,
        around(),
        "200m 200Mi",
    ),
    "a newer LimitRange's default CPU limit": (
        pod(),
        USUAL,
        around(limit_range(default={"cpu": "500m"})),
        "200m/1 200Mi",
    ),
}


@pytest.mark.parametrize(("submitted", "autoscaler", "context", "expected"), REACHED.values(), ids=REACHED)
def test_a_resize(submitted, autoscaler, context, expected):
    sizing = resized(submitted, autoscaler, context)
    assert (shapes(sizing.pod), sizing.obstacle) == (expected, None)


OBSTACLES = {
    "BestEffort": (pod(box(None, None)), USUAL, around(), "QoSClassChange", "- -"),
    "Guaranteed under RequestsOnly": (
        pod(GUARANTEED),
        vpa(target("200m"), policy=REQUESTS_ONLY),
        around(),
        "QoSClassChange",
        "500m/500m 1Gi/1Gi",
    ),
    "on 1.33 the request drops and the limit stays": (
        pod(box(memory="1Gi/2Gi")),
        vpa(target(memory="256Mi"), policy=LIMITS_TOO),
        OLD,
        "MemoryLimitImmutable",
        "100m 256Mi/2Gi",
    ),
    "on 1.33 Guaranteed memory stays": (
        pod(GUARANTEED),
        WITH_LIMITS,
        OLD,
        "MemoryLimitImmutable",
        "200m/200m 1Gi/1Gi",
    ),
    "Windows": (pod(os={"name": "windows"}), USUAL, around(), "UnsupportedPlatform", "100m 100Mi"),
    "pod-level resources": (
        pod(resources=objects.resources("1")),
        USUAL,
        around(),
        "PodLevelResources",
        "100m 100Mi",
    ),
    "a resize would add a default memory limit": (
        pod(),
        USUAL,
        around(limit_range(default={"memory": "128Mi"})),
        "LimitRange",
        "100m 100Mi",
    ),
}


@pytest.mark.parametrize(
    ("submitted", "autoscaler", "context", "reason", "expected"), OBSTACLES.values(), ids=OBSTACLES
)
def test_only_a_new_pod_reaches_the_target(submitted, autoscaler, context, reason, expected):
    sizing = resized(submitted, autoscaler, context)
    assert (shapes(sizing.pod), sizing.obstacle.reason) == (expected, reason)


def test_the_replacement_meets_no_obstacle_again():
    for submitted, autoscaler, context, reason, _ in OBSTACLES.values():
        assert resized(born(submitted, autoscaler, context), autoscaler, context).obstacle is None, reason


@pytest.mark.parametrize("kind", ["Container", "Pod"])
@pytest.mark.parametrize(
    ("rule", "wanted"), [({"max": {"cpu": "200m"}}, "1"), ({"min": {"cpu": "100m"}}, "5m")]
)
def test_a_limit_range_that_holds_the_present_size_changes_nothing(kind, rule, wanted):
    view, autoscaler = running(pod(box("100m/200m"))), vpa(target(wanted))
    context = around(limit_range(kind, **rule))
    assert resized(view, autoscaler, context).pod is view
    assert size_replacement(view, autoscaler, context, OPTIONS).pod.spec == view.spec


def test_a_pod_maximum_causes_one_change_and_no_more():
    wide = {"lowerBound": {"memory": "100Mi"}, "upperBound": {"memory": "900Mi"}}
    autoscaler = vpa(target(memory="100Mi"), target(memory="300Mi", name="b", **wide))
    context = around(limit_range("Pod", max={"memory": "300Mi"}))
    first = resized(pod(box(None, "50Mi/50Mi"), box(None, "50Mi/50Mi", "b")), autoscaler, context)
    assert shapes(first.pod) == "- 75Mi/75Mi, - 225Mi/225Mi"
    settled = running(applied(first))
    assert resized(settled, autoscaler, context).pod is settled
    assert size_replacement(settled, autoscaler, context, OPTIONS).pod.spec == settled.spec


def test_the_ratio_does_not_drift_over_many_resizes():
    view = pod(box("100m/150m"))
    for cpu, limit in (("25m", "37m"), ("1m", "1m"), ("1", "1500m")):
        view = running(applied(resized(view, vpa(target(cpu), policy=LIMITS_TOO))))
        assert shapes(view) == f"{cpu}/{limit} 100Mi"


WIDE = {"lowerBound": {"memory": "50Mi"}, "upperBound": {"memory": "500Mi"}}
RESTARTS = {
    "a value in bounds restarts nothing": (vpa(target("200m", "200Mi", **WIDE)), {}, "200m 100Mi", set()),
    "one out of bounds does": (USUAL, {}, "200m 200Mi", {"app"}),
    "unless that is forbidden": (USUAL, {"may_restart": False}, "200m 100Mi", set()),
    "a policy narrows the bounds": (
        vpa(target("200m", "200Mi", **WIDE), policy={"minAllowed": {"memory": "150Mi"}}),
        {},
        "200m 200Mi",
        {"app"},
    ),
    "an OOM kill overrides them": (
        vpa(target("200m", "200Mi", **WIDE)),
        {"oom_killed": ["app"]},
        "200m 200Mi",
        {"app"},
    ),
}


@pytest.mark.parametrize(("autoscaler", "how", "expected", "restarted"), RESTARTS.values(), ids=RESTARTS)
def test_restarts(autoscaler, how, expected, restarted):
    view = running(pod(box(restart_for=["memory"])))
    sizing = resized(view, autoscaler, **how)
    assert (shapes(sizing.pod), restarted_containers(view, sizing.pod)) == (expected, restarted)


@pytest.mark.parametrize(
    ("may_restart", "app", "budget", "restarted"),
    [(True, "1Gi", "1124Mi/2248Mi", {"b"}), (False, "299Mi", "399Mi/400Mi", set())],
)
def test_a_pod_level_limit_restarts_the_containers_that_inherit_it(may_restart, app, budget, restarted):
    view = running(
        pod(box(), box(name="b", restart_for=["memory"]), resources=objects.resources(memory="200Mi/400Mi"))
    )
    after = resized(view, vpa(target(memory="1Gi")), NEW, may_restart=may_restart).pod
    assert (shapes(after), shape(after.spec.resources)) == (f"100m {app}, 100m 100Mi", f"- {budget}")
    assert restarted_containers(view, after) == restarted


WORKING_SETS = {
    "well clear": ("1Gi/2Gi", {"app": 100 * MIB}, "200Mi/400Mi"),
    "near the new limit": ("1Gi/2Gi", {"app": 390 * MIB}, "200Mi/468Mi"),
    "near the old limit": ("1Gi/2Gi", {"app": 2000 * MIB}, "200Mi/2Gi"),
    "unknown": ("1Gi/2Gi", {}, "200Mi/2Gi"),
    "Guaranteed holds the request too": ("1Gi/1Gi", {"app": 500 * MIB}, "600Mi/600Mi"),
}


@pytest.mark.parametrize(("memory", "working_set", "expected"), WORKING_SETS.values(), ids=WORKING_SETS)
def test_a_memory_limit_stays_clear_of_the_working_set(memory, working_set, expected):
    sizing = resized(pod(box("200m/200m", memory)), WITH_LIMITS, working_set=working_set)
    assert shapes(sizing.pod) == f"200m/200m {expected}"
    assert reasons(sizing) == (set() if expected == "200Mi/400Mi" else {"WorkingSet"})


def test_a_limit_held_for_the_working_set_holds_the_request_under_a_ratio_rule():
    context = around(limit_range(maxLimitRequestRatio={"memory": "2"}))
    assert shapes(resized(pod(box(memory="1Gi/2Gi")), USUAL, context, working_set={}).pod) == "200m 1Gi/2Gi"


@pytest.mark.parametrize(("used", "limit"), [(500, "2Gi"), (2500, "3000Mi")])
def test_a_pod_level_limit_falls_no_further_than_submitted_and_stays_clear_of_the_working_sets(used, limit):
    submitted = pod(box(memory="1Gi"), resources=objects.resources(memory="1Gi/2Gi"))
    grown = born(submitted, vpa(target(memory="2Gi")), NEW)
    after = resized(grown, WITH_LIMITS, NEW, working_set={"app": used * MIB}).pod
    assert shape(after.spec.resources) == f"- 200Mi/{limit}"


LEAKY = pod(box(memory="100Mi/1000Mi"))
BUMPED = target(memory="1200Mi")


def test_an_oom_resize_raises_the_limit_only_to_the_target_and_never_lowers_it():
    assert shapes(resized(LEAKY, vpa(BUMPED), oom_killed=["app"]).pod) == "100m 1200Mi/1200Mi"
    assert shapes(resized(LEAKY, vpa(target(memory="50Mi")), oom_killed=["app"]).pod) == "100m 100Mi/1000Mi"


def test_the_ratio_does_not_come_back_through_a_later_resize_a_sibling_or_a_new_pod():
    rescued = running(applied(resized(LEAKY, vpa(BUMPED), oom_killed=["app"])), killed=["app"])
    sibling, context = running(pod(box(memory="100Mi/1000Mi"), name="web-1")), around(rescued)
    for sizing in (
        resized(rescued, vpa(BUMPED)),
        resized(sibling, vpa(BUMPED), context),
        size_replacement(rescued, vpa(BUMPED), context, OPTIONS),
        size_new_pod(LEAKY, vpa(BUMPED), context, OPTIONS),
    ):
        assert shapes(sizing.pod) == "100m 1200Mi/1200Mi"


@pytest.mark.parametrize(("named", "limit"), [(["app", "other"], "1200Mi"), (["other"], "12000Mi")])
def test_once_the_killed_pod_is_gone_the_vpa_tells(named, limit):
    autoscaler = hinted(vpa(BUMPED), Hint(is_oom_floor=True), ["memory"], named)
    assert shapes(born(LEAKY, autoscaler)) == f"100m 1200Mi/{limit}"


UNDO = {
    "limits in ratio, down to the submitted one": (box("100m/150m"), None, "80m/150m 100Mi"),
    "a limit that never moved stays": (box("100m/2"), REQUESTS_ONLY, "80m/2 100Mi"),
    "Guaranteed": (box("100m/100m", "1Gi/1Gi"), None, "80m/80m 1Gi/1Gi"),
}


@pytest.mark.parametrize(("container", "policy", "expected"), UNDO.values(), ids=UNDO)
def test_given_requests(container, policy, expected):
    view = born(pod(container), vpa(target("999m"), policy=policy))
    assert shapes(with_requests(view, {"app": {"cpu": 80}}, around())) == expected


def test_taking_a_resize_back_removes_no_request():
    wished = resized(pod(box(None, "100Mi/200Mi")), USUAL).pod
    assert shapes(as_running(wished)) == "1m 100Mi/200Mi"


def test_a_kubelet_that_reports_no_resources_cannot_resize():
    view = running(pod())
    statuses = (replace(view.status.container_statuses[0], resources=None),)
    view = replace(view, status=replace(view.status, container_statuses=statuses))
    assert resized(view, USUAL).obstacle.reason == "UnsupportedPlatform"


def test_a_default_that_no_resize_may_add_is_named():
    context, own = around(limit_range(default={"ephemeral-storage": "1Gi"})), box()
    sizing = resized(pod(own), USUAL, context)
    assert shapes(sizing.pod) == "100m 100Mi"
    assert "LimitRange limits would add ephemeral-storage to app" in sizing.obstacle.message
    own["resources"]["requests"]["ephemeral-storage"] = "1Gi"
    own["resources"]["limits"] = {"ephemeral-storage": "1Gi"}
    assert shapes(resized(pod(own), USUAL, context).pod) == "200m 200Mi"
