"""Back-offs and counters, on a clock that the test moves."""

from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from tests.support.plans import NOW, pod, vpa
from updater.controller.backoff import Backoffs
from updater.controller.executor import DryRunExecutor
from updater.controller.result import Workload, done
from updater.plan.actions import Plan, Resize
from updater.plan.reasons import Reason
from updater.status.metrics import Metrics
from updater.status.repeats import Repeats
from updater.status.reporter import Reporter
from updater.status.savings import Savings
from updater.status.upstream_metrics import UpstreamMetrics
from vpa_core.api.meta import Condition
from vpa_core.kube.errors import ApiError
from vpa_core.kube.store import Store
from vpa_core.sizing.options import SizingOptions

WORKLOAD = Workload(vpa(), 1)
RESIZE = Resize(pod("a"), Reason.OUT_OF_RANGE, "cpu 100m to 200m", pod("a"), {})


class Clock:
    now = NOW

    def __call__(self):
        return self.now


def reporter_whose_events_are_all_repeats(clock):
    registry = CollectorRegistry()

    def total(name):
        return sum(s.value for family in registry.collect() for s in family.samples if s.name == name)

    reporter = Reporter(
        conditions=None,
        events=SimpleNamespace(record=lambda *_, **__: False),
        metrics=Metrics(registry, tuple, None, clock),
        upstream_metrics=UpstreamMetrics(registry, 60, clock),
        savings=Savings(None, SizingOptions(), registry, clock),
        repeats=Repeats(clock),
    )
    return reporter, total


def test_each_result_is_counted_whatever_becomes_of_its_event():
    reporter, total = reporter_whose_events_are_all_repeats(Clock())
    for _ in range(2):
        reporter.report_result(done(WORKLOAD, RESIZE))
    assert total("vpa_updater_in_place_updated_pods_total") == 2


def test_a_condition_that_lasts_is_counted_every_half_hour():
    clock, counts = Clock(), []
    reporter, total = reporter_whose_events_are_all_repeats(clock)
    for minutes in (0, 29, 30, 31):
        clock.now = NOW + minutes * 60
        reporter.report_plan(WORKLOAD, Plan((), (), {}, None), [Condition("UpdateHeld", "True", Reason.PDB)])
        counts.append(total("podfit_updater_interventions_total"))
    assert counts == [1, 1, 2, 2]


async def test_a_dry_run_reports_a_step_once_and_asks_for_no_new_plan():
    results = []
    executor = DryRunExecutor(results.append, Clock())
    assert [await executor.execute(WORKLOAD, {}, [RESIZE]) for _ in range(2)] == [False, False]
    assert results == [done(WORKLOAD, RESIZE, is_dry_run=True)]


def test_a_pause_doubles_until_a_request_succeeds_and_a_first_conflict_has_none():
    cluster, failing, pauses = SimpleNamespace(pods=Store()), pod("a"), []
    backoffs = Backoffs(cluster, Clock())
    cluster.pods.put(failing)
    for status in (500, 500, 409, None, 409, 409):
        backoffs.begin_request(failing)
        backoffs.end_request(failing, ApiError(status, "no") if status else None)
        pauses += [backoff.until - NOW for backoff in backoffs.of([failing]).values()]
    assert pauses == [0.5, 1, 2, 0, 1]


def test_conflicts_never_put_off_the_repair_of_a_pod_for_long():
    cluster, killed, pauses = SimpleNamespace(pods=Store()), pod("a"), []
    backoffs = Backoffs(cluster, Clock())
    cluster.pods.put(killed)
    for _ in range(6):
        backoffs.end_request(killed, ApiError(409, "it has restarted again"), is_urgent=True)
        pauses += [backoff.until - NOW for backoff in backoffs.of([killed]).values()]
    assert pauses == [0, 1, 1, 1, 1, 1]
