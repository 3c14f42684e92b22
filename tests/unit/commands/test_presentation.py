"""What status and explain make of their data."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podfit.explain import prose
from podfit.explain.explanation import derive, explain
from podfit.explain.prose import chart
from podfit.kubectl.output import rough_duration
from podfit.sandbox import objects
from podfit.status import report, table
from podfit.status.figures import summarize
from podfit.survey.cluster_view import Assessment
from podfit.survey.liveness import Liveness
from podfit.survey.sizes import Goals
from recommender.history.aggregate import History
from recommender.history.oom import Kill
from recommender.history.tuning import MIB, Rules, Tuning
from tests.support.hints import ADAPTIVE, hinted
from updater.plan.actions import Wait
from updater.plan.reasons import Reason
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.sizing.options import SizingOptions

NOW = 1_800_000_000


def assessed(*waits, cpu="1", hint=None, **conditions):
    status = {"recommendation": {"containerRecommendations": [objects.recommendation(cpu=cpu, memory="1Gi")]}}
    status["conditions"] = [{"type": kind, **fields} for kind, fields in conditions.items()]
    pods = [convert(objects.pod(f"web-{index}"), Pod) for index in range(len(waits))]
    steps = [Wait(pod, *wait) for pod, wait in zip(pods, waits, strict=True)]
    vpa = convert(objects.vpa("web") | {"status": status}, Vpa)
    vpa = hinted(vpa, hint, ["cpu"]) if hint else vpa
    goals = Goals(vpa, pods, SizingContext(), SizingOptions(), NOW)
    return Assessment(vpa, pods, steps, [], None, None, goals, Liveness("running"))


def explained(assessment, history):
    targets = derive(assessment, {"app": history}, {"app": Rules()})
    return "\n".join(line.plain for line in prose.lines(explain(assessment, targets, [], NOW)))


@pytest.mark.parametrize(
    ("waits", "shown"),
    [
        ([(Reason.SETTLED, "")], "settled"),
        ([(Reason.SETTLED, "", NOW + 7200)], "settled (moves in 2h)"),
        ([(Reason.SETTLED, ""), (Reason.DEFERRED, "", NOW + 250)], "deferred 1/2 (4m10s left)"),
        ([(Reason.RESIZING, ""), (Reason.PDB, "")], "held 1/2 (BlockedByPDB)"),
        ([(Reason.NOT_UPDATED_IN_MODE, "")], "advisory"),
        ([(Reason.LEARNING, "")], "learning"),
        ([(Reason.PDB, ""), (Reason.CRASH_LOOPING, "", NOW + 60)], "failing 1/2"),
        ([(Reason.REPLACEMENT_PREEMPTS, "")], "held (ReplacementWouldPreempt)"),
        ([], "idle"),
    ],
)
def test_a_row_shows_its_most_pressing_state(waits, shown):
    status = summarize([assessed(*waits)], {}, {}, [], NOW)
    assert table.state(status.items[0], status.time) == shown


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_to_wait_can_be_shown(reason):
    assert f"({reason}): why" in explained(assessed((reason, "why")), History(Tuning()))


def test_a_target_of_zero_frees_nothing():
    (row,) = summarize([assessed((Reason.SETTLED, ""), cpu="0")], {}, {}, [], NOW).items
    assert (row.cpu.request, row.cpu.target, row.cpu.freed) == (100, None, 0)


def test_a_message_stays_text():
    message = "<script>x</script> [red]\x1b[2J"
    status = summarize([assessed((Reason.PDB, message))], {}, {}, [message], NOW)
    assert "<script>" not in report.render(status, message, {})
    assert "web: <script>x</script> [red] [2J" in [
        line.plain for line in table.lines(status, with_namespaces=False)
    ]


def test_an_oom_kill_is_a_step_of_the_calculation():
    history = History(Tuning())
    for moment in range(NOW - 86400, NOW, 3600):
        for pod in range(20):
            history.add_memory(f"web-{pod}", moment, 100 * MIB, Tuning())
    history.add_kill(Kill("web-0", "uid", NOW - 60, limit=500 * MIB), Tuning())
    printed = explained(assessed(), history)
    assert "250Mi  raised to this container's share of the pod minimum" in printed
    assert "690Mi  raised to the floor set by an OOM kill at a limit of 500Mi, 1m ago" in printed
    assert "The recommendation differs" in printed


def test_an_adaptive_target_is_told_by_its_condition():
    history = History(Tuning())
    history.add_cpu("web-0", NOW, 300)
    printed = explained(
        assessed(hint=ADAPTIVE, Adaptive={"status": "True", "reason": "CPU", "message": "Use rose."}), history
    )
    assert "Adaptive: Use rose." in printed
    assert "differs" not in printed


@given(st.lists(st.integers(0, 10**7), min_size=1, max_size=30))
def test_a_chart_is_short_and_marks_the_percentile_once(samples):
    history = History(Tuning())
    for index, sample in enumerate(samples):
        history.add_cpu("web-0", NOW + index, sample)
    cpu, _ = derive(assessed(), {"app": history}, {"app": Rules()})
    rows = [row.plain for row in chart(cpu.calculation, "cpu")]
    assert len(rows) <= 11
    assert sum("< p90" in row for row in rows) == 1
    assert sum(float(row.split()[1].rstrip("%")) for row in rows) == pytest.approx(100, abs=0.6)


def test_durations_keep_two_units():
    spans = timedelta(seconds=0.2), timedelta(hours=3, minutes=5, seconds=9), timedelta(days=8, hours=2)
    assert [rough_duration(span.total_seconds()) for span in spans] == ["0s", "3h5m", "8d2h"]
