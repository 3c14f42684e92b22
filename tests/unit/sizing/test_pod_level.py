"""Pod-level resources on servers and kubelets that the sandbox does not have."""

import pytest
from msgspec.structs import replace

from podfit.sandbox import objects
from tests.support.sizing import OPTIONS, around, born, box, node, pod, running, shape, target, vpa
from vpa_core.api.codec import convert
from vpa_core.api.node import Node
from vpa_core.api.pod import Resources
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.sizing.unboost import unboost

LATE = around(server_version=(1, 37))
FEATURE = "InPlacePodLevelResourcesVerticalScaling"


def stored(view):
    """With the defaults that a 1.37 server adds after the webhooks."""
    requests, limits = dict(view.spec.resources.requests), dict(view.spec.resources.limits)
    sizes = [container.resources for container in view.spec.containers]
    for name in RESOURCES:
        if default := sum(size.requests.get(name, 0) for size in sizes) or limits.get(name):
            requests.setdefault(name, default)
        if name in requests and all(name in size.limits for size in sizes):
            limits.setdefault(name, max(requests[name], sum(size.limits[name] for size in sizes)))
    return replace(view, spec=replace(view.spec, resources=Resources(*map(Amounts.of, (requests, limits)))))


@pytest.mark.parametrize(
    ("cpu", "pod_level", "boosted", "ended"),
    [
        ("200m", {"limits": {"cpu": "2"}}, "800m/2", "200m/2"),
        ("200m/300m", {"requests": {"cpu": "250m"}}, "850m/1200m", "250m/300m"),
        ("200m/300m", {"limits": {"memory": "1Gi"}}, "800m/1200m", "200m/300m"),
    ],
)
@pytest.mark.parametrize("has_vpa", [True, False])
def test_a_boost_leaves_nothing_in_what_the_server_adds_after_the_webhook(
    cpu, pod_level, boosted, ended, has_vpa
):
    autoscaler = vpa(boost=4)
    created = stored(born(pod(box(cpu), resources=pod_level), autoscaler, LATE))
    after = unboost(created, ["app"], autoscaler if has_vpa else None, LATE, OPTIONS).pod
    assert [shape(view.spec.resources).split()[0] for view in (created, after)] == [boosted, ended]


def test_the_first_target_leaves_no_slack_in_what_the_server_adds():
    created = stored(born(pod(box("200m"), resources={"limits": {"cpu": "2"}}), vpa(target("800m")), LATE))
    assert (
        size_running_pod(created, vpa(target("300m")), LATE, OPTIONS).pod.spec.resources.requests["cpu"]
        == 300
    )


def with_kubelet(version, *features, name="node-a", **options):
    manifest = objects.node(name, **options)
    manifest["status"]["nodeInfo"] = {"kubeletVersion": version}
    if features:
        manifest["status"]["declaredFeatures"] = features
    return replace(node(name), node=convert(manifest, Node))


KUBELETS = [
    (with_kubelet("v1.36.1", "RestartAllContainersOnContainerExits", FEATURE), True),
    (with_kubelet("v1.36.1", "RestartAllContainersOnContainerExits"), False),
    (with_kubelet("v1.36.1"), True),
    (with_kubelet("v1.35.4-eks-473151a"), False),
    (with_kubelet("v1.35.4", FEATURE), True),
]


@pytest.mark.parametrize(("room", "can_resize"), KUBELETS)
def test_pod_level_resources_are_resized_only_by_a_kubelet_that_can(room, can_resize):
    context = around(room, server_version=(1, 36))
    for resources, is_resized in ((objects.resources("150m"), can_resize), (None, True)):
        sizing = size_running_pod(running(pod(resources=resources)), vpa(target("300m")), context, OPTIONS)
        assert (sizing.obstacle is None) == is_resized


@pytest.mark.parametrize(("room", "can_resize"), KUBELETS)
def test_pod_level_resources_are_boosted_only_if_every_eligible_kubelet_could_end_that(room, can_resize):
    others = with_kubelet("v1.36.1", FEATURE, name="new"), with_kubelet("v1.34.3", name="tainted", pool="gpu")
    context = around(*others, room, server_version=(1, 36))
    assert born(pod(resources=objects.resources("150m")), vpa(boost=2), context).is_boosted == can_resize


@pytest.mark.parametrize(
    ("cpu", "wanted", "expected"), [(None, "300m", "2/2"), ("2", "300m", "2/2"), ("200m", "5", "1999m/2")]
)
def test_a_request_that_the_server_adds_equals_the_limit_only_if_it_would_have(cpu, wanted, expected):
    autoscaler = vpa(target(wanted), policy={"controlledValues": "RequestsOnly"})
    created = stored(born(pod(box(cpu), resources={"limits": {"cpu": "2"}}), autoscaler, LATE))
    assert shape(created.spec.resources).split()[0] == expected
    assert size_running_pod(created, autoscaler, LATE, OPTIONS).pod is created
