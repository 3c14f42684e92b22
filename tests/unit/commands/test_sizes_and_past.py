"""Status and explain show the desired size, the rules behind it, and what has happened to the pods."""

import msgspec
import pytest

from podfit.explain import prose
from podfit.explain.explanation import derive, explain
from podfit.sandbox import objects
from podfit.status import details, report, table
from podfit.status.figures import summarize
from podfit.survey.liveness import Liveness
from recommender.history.tuning import MIB, Rules
from tests.support.plans import NOW, oom, pod, resized, sizes_record, vpa
from tests.unit.commands.assessments import hinted, planned
from vpa_core.api.codec import convert
from vpa_core.api.neighbours import Hpa
from vpa_core.state.hints import Hint

LEARNING = Hint(since=int(NOW - 3 * 3600), learning_until=int(NOW + 21 * 3600))
SMALL = vpa(cpu="50m", memory="300Mi")
STOPPED = Liveness("stopped", "gone")
CRASHING = oom(restarts=5, waiting=True)


def status_of(assessment):
    return summarize([assessment], {}, {}, [], NOW)


def printed(assessment):
    lines = table.lines(status_of(assessment), with_namespaces=False)
    return [" ".join(line.plain.split()) for line in lines]


def explanation_of(assessment):
    return explain(assessment, derive(assessment, {}, {"app": Rules()}), [], NOW)


def explained(assessment):
    return [" ".join(line.plain.split()) for line in prose.lines(explanation_of(assessment))]


def submitted(**size):
    return {"podfit/original-resources": sizes_record(**size)}


JVM = objects.container(memory="2Gi/2Gi", command=["java", "-Xmx1g"], restart_for=["memory"])
BY_HAND = {"podfit/manual-resize": {"at": int(NOW - 60), **sizes_record(memory="1Gi")}}


@pytest.mark.parametrize(
    ("autoscaler", "running", "target", "reasons"),
    [
        (SMALL, pod(memory="1Gi"), 300, []),
        (SMALL, pod(memory="100Mi/200Mi"), 300, []),
        (SMALL, pod(memory="1Gi/2Gi"), 300, ["SubmittedLimit"]),
        (hinted(SMALL, LEARNING), pod(memory="1Gi/2Gi"), 1024, ["Learning"]),
        (hinted(SMALL, LEARNING), pod(), 300, []),
        (hinted(SMALL, Hint(lowest_limit=600 * MIB)), pod(memory="1Gi/1Gi"), 600, ["PeakUse"]),
        (hinted(SMALL, Hint(enough=50 * MIB)), pod(), 100, ["RequestIsEnough"]),
        (SMALL, pod(memory="2Gi/2Gi", containers=[JVM]), 1280, ["Runtime"]),
        (SMALL, pod(memory="1Gi/1Gi", status=oom()), 1024, ["OOMKilled"]),
        (SMALL, pod(memory="1Gi", annotations=BY_HAND), 1024, ["ManualResize"]),
        # Only the plan has this override so far.
        (
            SMALL,
            pod(memory="300Mi/300Mi", status=oom(), annotations=submitted(memory="1Gi/1Gi")),
            1024,
            ["ShrinkUndone"],
        ),
    ],
)
def test_the_target_is_the_desired_size_and_names_its_rule(autoscaler, running, target, reasons):
    assessment = planned(autoscaler, running)
    status = status_of(assessment)
    memory, balance = status.items[0].memory, status.totals["memory"]
    assert (memory.target, memory.recommended) == (target * MIB, 300 * MIB)
    assert balance.freed - balance.lacking == memory.request - memory.target
    assert [rule.reason for rule in memory.rules] == reasons
    assert f"Container app, memory: target {target}Mi".replace("1024Mi", "1Gi") in explained(assessment)
    for lines in (printed(assessment), explained(assessment)):
        assert all(any(line.startswith(f"{reason}: ") for line in lines) for reason in reasons)


def test_a_resource_left_to_an_hpa_has_no_target_and_frees_nothing():
    metrics = [{"resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}]
    hpa = convert({"metadata": {"name": "scaler"}, "spec": {"metrics": metrics}}, Hpa)
    assessment = planned(vpa(cpu="50m", annotations={"podfit/hpa-conflict": "yield"}), pod(), hpas=[hpa])
    cpu = status_of(assessment).items[0].cpu
    assert (cpu.target, cpu.recommended, cpu.freed) == (None, 50, 0)
    assert "LeftToHPA: HorizontalPodAutoscaler scaler scales on cpu utilization (web/app cpu)" in printed(
        assessment
    )
    assert "Container app, cpu: not sized" in explained(assessment)


def test_a_boost_is_not_taken_for_the_size_that_learning_keeps():
    boost = {"vpaCpuStartupBoost/app": objects.resources("100m", "100Mi")}
    cpu = status_of(planned(hinted(SMALL, LEARNING), pod(cpu="900m", annotations=boost))).items[0].cpu
    assert (cpu.request, cpu.target) == (900, 100)


def test_a_workload_with_no_pods_still_shows_its_targets():
    (row,) = status_of(planned(SMALL)).items
    assert (row.state, row.cpu.request, row.cpu.target) == ("idle", None, 50)


@pytest.mark.parametrize(
    ("mode", "until", "state", "history"),
    [
        ("InPlace", NOW + 7200, "learning (2h left)", "3h"),
        ("InPlace", NOW - 1, "learning (awaiting samples)", "3h"),
        ("InPlace", 2**37, "learning", "3h"),
        ("Off", NOW + 7200, "advisory", "3h (learning, 2h left)"),
    ],
)
def test_the_time_left_to_learn(mode, until, state, history):
    autoscaler = hinted(vpa(mode, cpu="50m"), Hint(since=LEARNING.since, learning_until=int(until)))
    status = status_of(planned(autoscaler, pod()))
    assert table.state(status.items[0], status.time) == state
    assert details.cells(status.items[0], status.time)[6] == history


def test_the_hints_are_never_shown_raw():
    assessment = planned(hinted(SMALL, LEARNING), pod())
    assert "history 3h; learning, 21h left" in explained(assessment)
    for shown in (explanation_of(assessment), status_of(assessment)):
        assert b"SizingHints" not in msgspec.json.encode(shown)
    assert explanation_of(assessment).conditions == []


def test_submitted_size_limits_restarts_and_the_last_resize():
    annotations = submitted(cpu="100m/200m") | resized(7200, cpu="100m/200m")
    assessment = planned(vpa(), pod(cpu="200m/400m", status=oom(3600, restarts=2), annotations=annotations))
    assert "web app 100m/200m 200m 400m 100Mi 100Mi - - 2h ago 2 (OOMKilled 1h ago)" in printed(assessment)
    assert "2, out of memory 60 minutes ago" in report.render(status_of(assessment), "shop", {})
    assert {
        "submitted request 100m, limit 200m",
        "now request 200m, limit 400m",
        "a on node (app: cpu 200m/400m, memory 100Mi)",
        "app: 2 restarts; last ended 1h ago (OOMKilled)",
        "resized 2h ago: app cpu request 100m -> 200m, app cpu limit 200m -> 400m",
    } <= set(explained(assessment))


@pytest.mark.parametrize(("evicted", "is_shown"), [("gone-uid", True), ("a-uid", False)])
def test_an_eviction_is_shown_once_its_pod_has_gone(evicted, is_shown):
    record = {"at": int(NOW - 7200), "pod": evicted, "sizes": sizes_record(), "newest": 0}
    lines = explained(planned(vpa(annotations={"podfit/last-eviction": record}), pod()))
    assert ("A pod was last evicted 2h ago." in lines) == is_shown


@pytest.mark.parametrize(
    "autoscaler",
    [
        vpa(cpu="100m"),
        vpa("Off"),
        vpa(policies=[{"containerName": "*", "mode": "Off"}]),
        hinted(vpa(cpu="50m"), LEARNING),
    ],
)
def test_a_crash_looping_pod_is_failing(autoscaler):
    (row,) = status_of(planned(autoscaler, pod(status=CRASHING, ready=False), pod("b"))).items
    assert (row.state, row.pods_in_state, row.restarts.count, row.restarts.oom_killed) == ("failing", 1, 5, 1)
    assert row.message.startswith("app keeps restarting")


@pytest.mark.parametrize(
    ("running", "updater", "shown"),
    [
        (pod(), STOPPED, "held (NoUpdater)"),
        (pod(), Liveness("unknown"), "resizing"),
        (pod(cpu="200m"), STOPPED, "settled"),
        (pod(status=CRASHING, ready=False), STOPPED, "failing"),
    ],
)
def test_a_change_that_no_updater_will_make_is_held(running, updater, shown):
    assessment = planned(vpa(), running, updater=updater)
    status = status_of(assessment)
    assert table.state(status.items[0], status.time) == shown
    assert any(line.startswith("resize now") for line in explained(assessment)) == (shown == "resizing")


def test_noting_a_manual_resize_is_an_action():
    theirs = pod(annotations={"podfit/given-size": {"checksum": 0, "generation": 1}})
    (plan,) = explanation_of(planned(vpa(), theirs)).pods
    assert (plan.action, plan.reason) == ("annotate", "ManualResize")


def test_one_line_covers_all_containers_under_a_rule():
    assessment = planned(hinted(vpa(cpu="50m", memory="50Mi"), LEARNING), pod())
    (line,) = details.rules(summarize([assessment] * 7, {}, {}, [], NOW), with_namespaces=False)
    assert line.startswith("Learning: nothing is lowered during the learning period (web/app, ")
    assert line.endswith("web/app and 2 more)")
