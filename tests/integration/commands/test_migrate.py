"""`podfit migrate`."""

import json

import pytest

from podfit.sandbox import objects
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds

MIGRATED = "InPlaceOrRecreate"


async def stored(ns):
    return {
        vpa["metadata"]["name"]: (vpa["spec"], vpa["metadata"].get("annotations", {}))
        for vpa in await ns.items(kinds.VPA)
    }


async def modes(ns):
    return {name: spec["updatePolicy"]["updateMode"] for name, (spec, _) in (await stored(ns)).items()}


@pytest.fixture
async def registry(ns):
    unset, opted_out = objects.vpa("unset"), objects.vpa("opted-out", "Auto")
    del unset["spec"]["updatePolicy"]
    opted_out["metadata"]["labels"] = {"podfit/migrate": "false"}
    await ns.create(
        objects.vpa("auto", "Auto", update={"minReplicas": 3}, annotations={"team": "shop"}),
        objects.vpa("recreate", "Recreate"),
        objects.vpa("off", "Off"),
        objects.vpa("own-choice", MIGRATED),
        unset,
        opted_out,
    )
    return await stored(ns)


async def test_preview_apply_and_rollback(ns, commands, registry):
    preview = await commands.data("migrate")
    assert {item["name"]: item["result"] for item in preview["items"]} == {
        "auto": "planned",
        "opted-out": "skipped",
        "recreate": "planned",
        "unset": "planned",
    }
    assert await stored(ns) == registry

    assert (await commands("migrate", "--apply")).status == 0
    changed = dict.fromkeys(["auto", "recreate", "unset", "own-choice"], MIGRATED)
    assert await modes(ns) == {**changed, "off": "Off", "opted-out": "Auto"}
    migrated = await stored(ns)
    await commands("migrate", "--apply")
    await commands("migrate", "--rollback")
    assert await stored(ns) == migrated

    assert (await commands("migrate", "--rollback", "--apply")).status == 0
    assert await stored(ns) == registry


async def test_rollback_keeps_a_mode_chosen_since(ns, commands, registry):
    await commands("migrate", "--apply")
    await ns.patch(kinds.VPA, "auto", {"spec": {"updatePolicy": {"updateMode": "Initial"}}})
    answer = await commands("migrate", "--rollback", "--apply", "auto")
    assert "changed since" in answer.out
    assert (await modes(ns))["auto"] == "Initial"


async def test_an_interrupted_run_is_finished_by_the_next(ns, commands, registry, proxy):
    commands.kubeconfig = proxy.kubeconfig
    proxy.inject("lose-reply", verb="PATCH", path="/auto$", times=1)
    proxy.inject("503", verb="PATCH", path="/recreate$", times=100)
    answer = await commands("migrate", "--apply")
    assert answer.status == 1
    assert answer.out.startswith(f"changed  {ns.name}/auto")
    stuck = await commands("migrate", "--apply", "-o", "json")
    assert (stuck.status, [item["name"] for item in json.loads(stuck.out)["items"]]) == (1, ["opted-out"])
    proxy.heal()
    rest = await commands.data("migrate", "--apply")
    assert [item["name"] for item in rest["items"] if item["result"] == "changed"] == ["recreate", "unset"]
    await commands("migrate", "--rollback", "--apply")
    assert await stored(ns) == registry


async def test_a_vpa_that_the_server_fails_on_does_not_stop_the_rest(commands, registry, proxy):
    commands.kubeconfig = proxy.kubeconfig
    proxy.inject("500", verb="PATCH", path="/auto$")
    results = [item["result"] for item in (await commands.data("migrate", "--apply"))["items"]]
    assert results == ["failed", "skipped", "changed", "changed"]


async def test_rollback_says_when_the_webhook_migrates_again(ns, podfit, commands):
    await start_webhook(podfit, ns, "--migrate-to-in-place")
    await ns.create(objects.vpa("web", "Auto"))
    answer = await commands("migrate", "--rollback", "--apply")
    assert answer.status == 1
    assert "--migrate-to-in-place" in answer.out
    assert (await ns.vpa("web")).metadata.annotations["podfit/previous-update-mode"] == "Auto"
