"""VPAs as a user applies them."""

import pytest
from yarl import URL

from podfit.sandbox import objects
from tests.support.webhook import dry_run, start_webhook
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


def with_policy(**fields):
    return objects.vpa("web", policies=[{"containerName": "*", **fields}])


async def warnings_on_create(ns, manifest):
    url = URL(ns.client.credentials.configuration.host).with_path(kinds.VPA.path(ns.name))
    tls = ns.client.credentials.tls
    async with ns.client.session.post(url, json=manifest, params={"dryRun": "All"}, ssl=tls) as answer:
        assert answer.status == 201, await answer.text()
        return answer.headers.getall("Warning", [])


async def test_a_denial_names_the_field_and_a_sound_vpa_gets_its_default(ns, podfit):
    await start_webhook(podfit, ns, "--feature-gates=InPlace=false")
    policy = "spec.resourcePolicy.containerPolicies[0]"

    for manifest, field in (
        (with_policy(minAllowed={"cpu": {"nested": "50m"}}), f"{policy}.minAllowed"),
        (with_policy(oomBumpUpRatio="not-a-number"), f"{policy}.oomBumpUpRatio"),
        (objects.vpa("web", "InPlace"), "spec.updatePolicy.updateMode"),
        (objects.vpa("web", annotations={"podfit/growth": "all"}), "metadata.annotations[podfit/growth]"),
    ):
        with pytest.raises(ApiError, match="denied the request") as denial:
            await ns.create(manifest)
        assert (denial.value.status, [cause.field for cause in denial.value.causes]) == (422, [field])

    with pytest.raises(ApiError, match="spec: Required value"):
        await ns.create(objects.manifest(kinds.VPA.api_version, kinds.VPA.name, "empty"))
    sound = with_policy(minAllowed={"cpu": "50m"}, maxAllowed=None)
    del sound["spec"]["updatePolicy"]
    assert (await ns.create(sound))["spec"]["updatePolicy"] == {"updateMode": "Recreate"}


async def test_an_invalid_vpa_stored_earlier_can_be_annotated_but_not_edited(ns, podfit):
    await ns.create(objects.vpa("web", update={"minReplicas": 0}, annotations={"podfit/algorithm": "magic"}))
    await start_webhook(podfit, ns)

    held = await ns.patch(kinds.VPA, "web", {"metadata": {"annotations": {"podfit/holds": "[]"}}})
    assert held["metadata"]["generation"] == 1
    with pytest.raises(ApiError, match="minReplicas: must be at least 1, not 0"):
        await ns.patch(kinds.VPA, "web", {"spec": {"updatePolicy": {"updateMode": "Off"}}})


async def test_warnings_reach_the_client(ns, podfit):
    metric = {
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}},
    }
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 5, "metrics": [metric]}
    await ns.create(objects.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web-hpa", spec=spec))
    await ns.create(objects.vpa("first", target="api"))
    await start_webhook(podfit, ns)

    reporting = objects.vpa("web", "Auto", annotations={"podfit/hpa-conflict": "report"})
    deprecation, conflict = await warnings_on_create(ns, reporting)
    assert "deprecated" in deprecation
    assert "web-hpa" in conflict
    assert "podfit/hpa-conflict" in conflict
    assert await warnings_on_create(ns, objects.vpa("web")) == []
    assert await warnings_on_create(ns, with_policy(controlledResources=["memory"])) == []
    (overlap,) = await warnings_on_create(ns, objects.vpa("second", target="api"))
    assert "only the older one, first," in overlap


async def test_vpas_are_migrated_as_they_are_applied_again_and_again(ns, podfit):
    await start_webhook(podfit, ns, "--migrate-to-in-place")

    def outcome(vpa):
        return vpa["spec"]["updatePolicy"], vpa["metadata"].get("annotations")

    migrated = {"updateMode": "InPlaceOrRecreate", "minReplicas": 1}, {"podfit/previous-update-mode": "Auto"}
    manifest = objects.vpa("web", "Auto", update={"minReplicas": 1})
    assert outcome(await ns.create(manifest)) == migrated
    reapplied = await ns.patch(kinds.VPA, "web", {"spec": manifest["spec"]})
    assert (outcome(reapplied), reapplied["metadata"]["generation"]) == (migrated, 1)

    unset = objects.vpa("unset")
    del unset["spec"]["updatePolicy"]
    assert outcome(await dry_run(ns, unset))[0] == {"updateMode": "InPlaceOrRecreate"}
    opt_out = {"metadata": {"labels": {"podfit/migrate": "false"}}, "spec": manifest["spec"]}
    assert outcome(await ns.patch(kinds.VPA, "web", opt_out))[0]["updateMode"] == "Auto"
