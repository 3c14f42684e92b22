"""Telling whether an updater runs."""

import pytest

from podfit.survey.deployment import Deployment
from podfit.survey.installs import Found, Installs
from podfit.survey.liveness import Signs
from tests.support.plans import NOW, ago
from updater.published import NAME, Published
from vpa_core.api.codec import convert
from vpa_core.api.meta import Key
from vpa_core.kube.lease import Lease

PUBLISHED = Installs([Found(Key("podfit", NAME), Published())], [], True)
DRY_RUN = Installs([Found(Key("podfit", f"{NAME}-dry-run"), Published())], [], True)
NONE, HIDDEN = Installs([], [], True), Installs([], [], False)


def deployment(*arguments, replicas=1, ready=1, image="podfit", **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    metadata = {"namespace": "podfit", "name": "it", "labels": {"app.kubernetes.io/name": image}}
    container = {"image": image, "args": arguments, "env": env}
    spec = {"replicas": replicas, "template": {"spec": {"containers": [container]}}}
    return convert({"metadata": metadata, "spec": spec, "status": {"readyReplicas": ready}}, Deployment)


def lease(age=0, holder="someone", namespace="podfit", name="vpa-updater"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": ago(age)}
    return convert({"metadata": {"namespace": namespace, "name": name}, "spec": spec}, Lease)


def shards(*ready):
    return [
        deployment("updater", f"--shard-count={len(ready)}", f"--shard-index={index}", ready=count)
        for index, count in enumerate(ready)
    ]


@pytest.mark.parametrize(
    ("installs", "deployments", "leases", "state", "why"),
    [
        (PUBLISHED, [deployment("updater")], [], "running", ""),
        (PUBLISHED, [deployment("run")], [lease(9999)], "running", ""),
        (NONE, [deployment("updater")], [], "running", ""),
        (PUBLISHED, [deployment("updater", replicas=0, ready=0)], [lease()], "stopped", "scaled to zero"),
        (PUBLISHED, [deployment("updater", ready=0)], [], "stopped", "podfit/it has no ready pod"),
        (PUBLISHED, [], [lease()], "running", ""),
        (PUBLISHED, [], [lease(namespace="kube-system")], "running", ""),
        (PUBLISHED, [], [lease(3600)], "stopped", "podfit/vpa-updater since 2026-01-05 11:00 UTC"),
        (PUBLISHED, [], [lease(holder=None)], "stopped", "nobody has held"),
        (PUBLISHED, [], [lease(3600), lease(namespace="kube-system")], "stopped", "nobody has held"),
        (PUBLISHED, [], [lease(name="vpa-updater-dry-run")], "unknown", "no Deployment or Lease"),
        (PUBLISHED, [deployment("recommender")], [], "unknown", "no Deployment or Lease"),
        (DRY_RUN, [deployment("updater", "--dry-run")], [], "running", ""),
        (NONE, [deployment("updater", "--vpa-object-namespace=other")], [], "stopped", "none is installed"),
        (NONE, [deployment(image="vpa-updater:1.7")], [], "upstream", "podfit/it runs upstream's"),
        (HIDDEN, [], [], "unknown", "found neither"),
    ],
)
def test_liveness(installs, deployments, leases, state, why):
    found = Signs(installs, deployments, leases, NOW).liveness("shop")
    assert found.state == state
    assert why in found.why


def test_only_the_namespaces_own_shard_counts():
    states = {Signs(PUBLISHED, shards(*ready), [], NOW).liveness("shop").state for ready in ((0, 1), (1, 0))}
    assert states == {"running", "stopped"}


def test_variables_stand_in_for_podfits_flags():
    ours = deployment(
        "updater", PODFIT_DRY_RUN="1", PODFIT_VPA_OBJECT_NAMESPACE="shop", PODFIT_SHARD_COUNT=""
    )
    assert (ours.is_dry_run, ours.scope.only, ours.flag("shard-count", "1")) == (True, "shop", "1")
    assert Signs(DRY_RUN, [ours], [], NOW).liveness("shop").state == "running"
    assert not deployment("updater", "--dry-run=false", PODFIT_DRY_RUN="true").is_dry_run
    assert not deployment(image="vpa-updater:1.7", PODFIT_DRY_RUN="true").is_dry_run
