"""`podfit status` and `podfit explain`."""

import asyncio
import json
import os
import sys
import time

import yaml

from podfit.sandbox import objects
from tests.support.commands import reader_kubeconfig
from tests.support.recommender import FAST, recommended, upstream_checkpoint
from tests.support.updater import WITHOUT_WEBHOOK, all_at, condition, manage, pod_with
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds

MIB = 2**20


async def row_in_state(commands, state, name="web"):
    async def found():
        (row,) = (await commands.data("status", name))["items"]
        assert row["state"] == state, row
        return row

    return await eventually(found)


async def test_rows_totals_and_money(ns, commands, tmp_path):
    await ns.use(cpu="50m", memory="64Mi")
    await ns.deploy("web", objects.container(cpu="300m", memory="100Mi"))
    await manage(ns, mode="Off", cpu="100m", memory="612Mi")
    await ns.create(objects.vpa("twin", "Off", target="web"))
    await ns.recommend("twin", cpu="100m", memory="612Mi")

    async def with_usage():
        status = await commands.data("status", "--cpu-price=0.05", "--memory-price=0.01")
        return status["items"][0]["cpu"]["usage"] and status

    status = await eventually(with_usage)
    assert status["items"][0]["cpu"] == {
        "request": 300,
        "target": 100,
        "recommended": 100,
        "limit": None,
        "lowestLimit": None,
        "submittedRequest": 300,
        "submittedLimit": None,
        "historySince": None,
        "learningUntil": None,
        "rules": [],
        "usage": 50,
        "freed": 400,
        "lacking": 0,
        "saved": 0,
        "afterLearning": 0,
        "gainByPod": 0,
        "spread": None,
    }
    # Two VPAs see the pods, and each pod still counts once.
    assert status["totals"] == {
        "cpu": {"freed": 400, "lacking": 0},
        "memory": {"freed": 0, "lacking": 1024 * MIB},
        "monthlyCost": {"freed": 14.6, "lacking": 7.3},
    }
    assert yaml.safe_load((await commands("status", "-o", "yaml")).out)["items"] == status["items"]

    answer = await commands("status", "vpa/web", f"--html={tmp_path / 'report.html'}")
    assert (
        " ".join(answer.out.splitlines()[1].split())
        == "web app Off 2 300m 100m 50m 100Mi 612Mi 64Mi advisory"
    )
    assert "\x1b" not in answer.out
    assert "default flags" in answer.err
    page = (tmp_path / "report.html").read_text()
    assert "<b>0.40 cores</b>" in page
    assert "<b>-1.00 GiB</b>" in page


async def test_selection(ns, commands):
    await ns.create(objects.vpa("a", "Off"), objects.vpa("b", "Off", target="shop"))
    await ns.patch(kinds.VPA, "b", {"metadata": {"labels": {"team": ns.name}}})

    async def names(*arguments):
        return [row["vpa"] for row in (await commands.data("status", *arguments))["items"]]

    assert await names() == ["a", "b"]
    assert await names("-l", "!team") == ["a"]
    assert await names("-A", "-l", f"team in ({ns.name})") == ["b"]
    assert await names("deploy/shop") == ["b"]
    assert await commands("status", "-l", "team=none") == (0, "", f"No VPAs found in namespace {ns.name}.\n")
    for arguments, complaint in (
        (["c"], "there are a, b"),
        (["shop"], "write deployment/shop"),
        (["-l", "a b"], "unable to parse requirement"),
    ):
        answer = await commands("status", *arguments)
        assert answer.status == 1
        assert complaint in answer.err


async def test_a_hold_is_the_one_that_the_running_updater_finds(ns, podfit, commands):
    await ns.deploy("web")
    await ns.create(objects.pdb("web", minAvailable=2))
    await manage(ns, mode="Recreate")
    assert "PodDisruptionBudget web" in (await row_in_state(commands, "held"))["message"]

    await podfit.start("updater", WITHOUT_WEBHOOK, "--min-replicas=3")
    held = await condition(ns, "UpdateHeld", "BelowMinReplicas")

    async def agrees():
        explanation = await commands.data("explain", "web")
        assert [pod["reason"] for pod in explanation["pods"]] == [held.reason] * 2
        return explanation["pods"][0]["message"] in held.message

    await eventually(agrees)


async def test_a_deferred_resize_shows_the_running_updaters_deadline(ns, podfit, commands):
    await ns.deploy("web", behaviour={"resize": "deferred"})
    await manage(ns)
    await podfit.start("updater", WITHOUT_WEBHOOK, "--in-place-deferred-resize-timeout=2h")
    await row_in_state(commands, "deferred")
    pod = await pod_with(ns, lambda pod: pod.condition("PodResizePending"))
    plans = {plan["name"]: plan for plan in (await commands.data("explain", "web"))["pods"]}
    due = time.gmtime(pod.condition("PodResizePending").since + 7200)
    assert plans[pod.metadata.name]["until"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", due)
    assert " left)" in (await commands("status")).out


async def test_a_boost_is_shown_and_is_no_saving(ns, podfit, commands):
    await manage(ns, cpu="100m", memory="100Mi", startupBoost=objects.boost(3, seconds=3600))
    await start_webhook(podfit, ns)
    await ns.deploy("web")
    row = await row_in_state(commands, "boosted")
    assert (row["cpu"]["request"], row["cpu"]["freed"]) == (300, 0)
    assert row["until"]


async def test_explain_repeats_the_running_recommenders_calculation(ns, podfit, commands):
    policy = {"containerName": "app", "maxAllowed": {"memory": "300Mi"}}
    await ns.deploy("web", replicas=1)
    await ns.create(objects.vpa("web", "Off", policies=[policy]), upstream_checkpoint("web"))
    await podfit.start(
        "recommender", FAST, "--recommendation-margin-fraction=0.5", "--target-cpu-percentile=0.8"
    )
    published = (await recommended(ns, "web")).target

    cpu, memory = (await commands.data("explain", "web"))["targets"]
    assert (cpu["calculation"]["margin"], cpu["calculation"]["percentile"]) == (0.5, 0.8)
    assert cpu["calculation"]["target"] == published["cpu"]
    assert (memory["calculation"]["cap"], memory["calculation"]["target"]) == ("MaxAllowed", 300 * MIB)
    printed = (await commands("explain", "web")).out
    for words in (
        "8d of history",
        "█ < p80",
        "with a margin of 50%",
        "300Mi  lowered to the VPA's maxAllowed",
    ):
        assert words in printed
    assert "differs" not in printed


async def test_explain_names_the_quota_and_the_hpa(ns, commands):
    await ns.quota({"requests.cpu": "300m"}, name="team-cpu")
    await ns.deploy("web")
    metric = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 70}}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": 2,
        "maxReplicas": 2,
        "metrics": [{"type": "Resource", "resource": metric}],
    }
    await ns.create(objects.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web-scaler", spec=spec))
    await manage(ns, cpu="1", annotations={"podfit/hpa-conflict": "report"})
    printed = (await commands("explain", "web")).out
    assert "team-cpu" in printed
    assert "web-scaler" in printed


async def test_reading_one_namespace_is_enough(ns, commands, kubeconfig, tmp_path):
    await ns.deploy("web")
    await manage(ns)
    workloads = [kind.plural for kind in kinds.WORKLOAD_KINDS.values()]
    resources = ["pods", "limitranges", kinds.VPA.plural, *workloads]
    commands.kubeconfig = await reader_kubeconfig(ns, kubeconfig, tmp_path / "reader", resources)

    async def is_let_in():
        return (await commands("status")).status == 0

    await eventually(is_let_in)
    explanation = await commands.data("explain", "web")
    assert explanation["pods"][0]["action"] == "resize"
    assert any("Not allowed to read" in note and "nodes" in note for note in explanation["notes"])
    for command in ("export", "migrate", "doctor"):
        answer = await commands(command)
        assert answer.status == 0, answer
    checks = {item["check"]: item["message"] for item in (await commands.data("doctor"))["items"]}
    assert 'cannot list resource "deployments"' in checks["permissions"]
    refused = await commands("status", "-A")
    assert (refused.status, refused.out) == (1, "")
    assert "Not allowed to read verticalpodautoscalers" in refused.err


async def test_each_unreadable_object_is_named_once(ns, kubeconfig):
    endless = {"cpu": "1e9999"}
    await ns.create(
        objects.vpa("web", "Off"),
        objects.vpa("bad", policies=[{"containerName": "*", "maxAllowed": endless}]),
        objects.limit_range("odd", max=endless),
    )
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "podfit", "status", f"--kubeconfig={kubeconfig}", "-n", ns.name),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = (printed.decode() for printed in await command.communicate())
    assert "web" in out
    limit_range, vpa = (line for line in err.splitlines() if "unreadable" in line)
    assert f"LimitRange: {ns.name}/odd" in limit_range
    assert f"VPA {ns.name}/bad" in vpa


async def test_an_outage_is_one_line(commands, proxy):
    commands.kubeconfig = proxy.kubeconfig
    proxy.inject("503", times=100)
    answer = await commands("status")
    assert (answer.status, len(answer.err.splitlines())) == (1, 1)
    assert "503" in answer.err


async def test_watch_follows_a_resize(ns, podfit, kubeconfig):
    await ns.deploy("web")
    await manage(ns)
    watch = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "podfit", "-n", ns.name, "status", "--watch", "-o", "json"),
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        stdout=asyncio.subprocess.PIPE,
    )

    async def next_row():
        return json.loads(await watch.stdout.readuntil(b"\n}\n"))["items"][0]

    try:
        assert (await next_row())["cpu"]["request"] == 100
        await podfit.start("updater", WITHOUT_WEBHOOK)
        await all_at(ns, 2, cpu="200m")
        while (row := await next_row())["state"] != "settled":
            pass
        assert row["cpu"]["request"] == 200
    finally:
        watch.terminate()
        await watch.communicate()
