"""What is kept of a node's samples, which pods are told of, and when the kubelet is asked again."""

from dataclasses import replace

import pytest

from podfit.sandbox import cadvisor as simulated
from podfit.sandbox import objects
from podfit.sandbox.container import timestamp
from vpa_core.api.codec import convert
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod
from vpa_core.api.signals import HISTORY_SECONDS
from vpa_core.usage import cadvisor, pace
from vpa_core.usage.followed import FollowedNode
from vpa_core.usage.metrics_api import Reading
from vpa_core.usage.summary import Summary

MI = 2**20
UID = "7f326baf-096e-495e-ad42-48246120b84b"
START = 1_000_000


class Bench:
    """One container with limits of 200m and 1000Mi. Times are seconds since it started, by its node."""

    def __init__(self, skew=0, age=100):
        self.told = 0
        self.node = FollowedNode("node", self._tell)
        self.node.skew.offset = self.skew = skew
        self.measured = simulated.Measured(Key("shop", "web"), UID, "app", START, START, has_cpu_limit=True)
        self.now = START + age + skew
        self.is_new = self.node.put(self.pod(START), self.now)

    def _tell(self, followed):
        self.told += 1

    @staticmethod
    def pod(started, cpu="100m/200m"):
        pod = objects.pod("web", objects.container(cpu=cpu, memory="100Mi/1000Mi"))
        status = {"name": "app", "state": {"running": {"startedAt": timestamp(started)}}}
        pod["metadata"]["uid"] = UID
        return convert(pod | {"status": {"containerStatuses": [status]}}, Pod)

    def sample(self, second, rss=100, cache=0, shared=0, cpu=50, stall=0, throttled=0, has_psi=True):
        last = self.measured
        seconds = START + second - last.taken
        self.measured = replace(
            last,
            taken=START + second,
            millicores=cpu,
            rss=int(rss * MI),
            cache=cache * MI,
            shared=shared * MI,
            cpu_seconds=last.cpu_seconds + cpu / 1000 * seconds,
            stalled_seconds=last.stalled_seconds + stall * seconds,
            throttled_seconds=last.throttled_seconds + throttled * seconds,
        )
        self.now = START + second + self.skew + 1
        summary = simulated.summary("node", [self.measured], has_psi=has_psi)
        self.node.take_summary(convert(summary, Summary), self.now)

    def page(self):
        parser = cadvisor.PageParser(self.node.page_series())
        parser.feed(simulated.page([self.measured]).encode())
        self.node.take_page(parser.cgroups, self.now)

    def reading(self, second, now):
        self.now = START + now
        reading = Reading("app", START + second, 15, 50, 100 * MI)
        return self.node.take_readings(self.node.pods[UID], [reading], self.now)

    @property
    def signals(self):
        return self.node.pods[UID].signals(self.now).get("app")

    @property
    def held(self):
        return [round(sample.unreclaimable / MI) for sample in self.signals.samples]

    def next_summary(self):
        return self.node.summary_due(self.now, self.now) - self.now

    def next_page(self):
        return self.node.page_due(self.now, self.now, pace.RARE_PAGE) - self.now


@pytest.mark.parametrize(
    ("before", "after", "is_told", "is_urgent"),
    [
        ({"rss": 500}, {"rss": 530}, False, False),
        ({"rss": 500}, {"rss": 531}, True, True),
        ({"rss": 950}, {"rss": 950}, False, False),
        ({"rss": 950}, {"rss": 950.5}, True, False),
        ({"rss": 950}, {"rss": 900}, False, False),
        ({"rss": 500, "cache": 500}, {"rss": 550, "cache": 450}, True, True),
        ({}, {"stall": 0.04}, False, False),
        ({}, {"stall": 0.06}, True, True),
        ({"has_psi": False}, {"stall": 0.5, "has_psi": False}, False, False),
        ({}, {"cpu": 179}, False, False),
        ({}, {"cpu": 180}, True, True),
    ],
)
def test_only_a_pod_at_risk_is_told_of_and_only_a_worsening_one_is_read_fast(
    before, after, is_told, is_urgent
):
    bench = Bench()
    bench.sample(100, **before)
    bench.told = 0
    bench.sample(115, **after)
    assert bench.told == is_told
    assert bench.next_summary() == (pace.SAMPLE - 1 if is_urgent else pace.SUMMARY)


def test_memory_that_only_creeps_is_read_less_often_than_fast_growth():
    bench = Bench()
    bench.sample(100, rss=880)
    bench.sample(115, rss=884)
    bench.now += 12
    assert bench.next_summary() == pytest.approx(pace.CREEPING)


def test_fast_reads_last_while_a_sample_is_due_and_end_once_the_pod_is_calm():
    bench = Bench()
    bench.sample(100, rss=700)
    bench.sample(115, rss=800)
    assert bench.signals.lag == 20 + pace.SOON
    bench.now += 12
    assert bench.next_summary() == pytest.approx(pace.URGENT)
    bench.now += 30
    assert bench.next_summary() == pace.SUMMARY
    bench.sample(165, rss=800)
    assert (bench.next_summary(), bench.signals.lag) == (pace.SUMMARY, 20 + pace.SUMMARY)


def test_a_pinned_container_is_read_fast_at_first_and_after_each_new_limit():
    bench = Bench()
    bench.sample(100, cpu=200)
    assert bench.next_summary() < pace.SAMPLE
    bench.sample(160, cpu=200)
    assert (bench.told, bench.next_summary()) == (2, pace.SUMMARY)
    assert bench.node.put(bench.pod(START, "100m/400m"), bench.now)
    assert bench.next_summary() < pace.SAMPLE


def test_a_new_container_is_asked_for_until_it_has_two_samples():
    bench = Bench(age=1)
    assert bench.is_new
    assert bench.next_summary() == pace.SOON
    bench.sample(2)
    assert bench.next_summary() == pace.SAMPLE - 1
    bench.sample(14)
    assert bench.next_summary() == pace.SUMMARY
    assert not Bench(age=100).is_new


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_samples_are_on_our_clock_and_neither_repeated_nor_kept_too_long(skew):
    bench = Bench(skew)
    for second in range(100, 1000, 15):
        for repeat in (0, 0, 2):
            bench.sample(second + repeat)
    times = [sample.at - START - skew for sample in bench.signals.samples]
    assert times == list(range(985 - int(HISTORY_SECONDS), 1000, 15))
    assert {(sample.window, sample.cpu) for sample in bench.signals.samples} == {(15, 50)}
    bench.now += 70
    assert bench.signals is None


def test_a_missed_sample_counts_in_the_next_ones_cpu():
    bench = Bench()
    bench.sample(100)
    bench.measured = replace(bench.measured, taken=START + 115, cpu_seconds=bench.measured.cpu_seconds + 2.25)
    bench.sample(130, cpu=50)
    assert (bench.signals.samples[-1].window, bench.signals.samples[-1].cpu) == (30, 100)


@pytest.mark.parametrize("status_first", [True, False])
def test_a_restart_starts_afresh_whoever_reports_it_first(status_first):
    bench = Bench()
    bench.sample(100, rss=900)
    if status_first:
        bench.node.put(bench.pod(START + 105), bench.now)
        bench.sample(100, rss=900)
        assert bench.signals is None
    bench.measured = replace(bench.measured, started=START + 105, cpu_seconds=0)
    bench.sample(115, rss=10)
    assert bench.held == [10]


def test_throttling_is_a_share_of_the_window_and_sets_the_pace_of_pages():
    bench = Bench(age=1000)
    bench.sample(1000, throttled=0.5)
    bench.page()
    assert (bench.signals.throttling, bench.next_page()) == ([], pace.RARE_PAGE)
    bench.sample(1020, throttled=0.1)
    bench.page()
    bench.page()
    assert [(entry.window, entry.share) for entry in bench.signals.throttling] == [(20, 0.1)]
    assert (bench.told, bench.next_page()) == (1, pace.PAGE)
    bench.sample(1040)
    bench.page()
    assert bench.next_page() == pace.RARE_PAGE
    bench.node.watch(bench.node.pods[UID], bench.now + 60)
    assert bench.next_page() == pace.PAGE
    bench.now += 61
    assert bench.next_page() == pace.RARE_PAGE


def test_shared_memory_is_unreclaimable_and_its_first_figure_is_no_growth():
    bench = Bench()
    bench.sample(100, shared=700)
    bench.sample(115, shared=700)
    assert bench.held == [100, 100]
    assert bench.next_page() < pace.PAGE
    bench.page()
    assert bench.held == [800, 800]
    bench.sample(130, shared=750)
    bench.sample(145, shared=800)
    bench.page()
    assert bench.held == [800, 800, 850, 900]


def test_page_cache_is_reclaimable_even_where_shared_memory_was():
    bench = Bench()
    bench.sample(100, shared=700)
    bench.page()
    bench.sample(115)
    bench.sample(130, cache=900)
    assert bench.held == [800, 100, 100]
    bench.page()
    assert bench.held == [800, 100, 100]


def test_the_metrics_api_is_trusted_only_while_its_samples_change():
    bench = Bench()
    assert bench.reading(100, now=400)
    assert bench.signals is None  # it may be stuck
    assert not bench.reading(100, now=410)
    assert bench.reading(115, now=415)  # no, its node's clock is behind
    assert bench.now - bench.signals.samples[-1].at <= bench.signals.lag == 37
    assert Bench().reading(500, now=400)


@pytest.mark.parametrize(("nodes", "seconds"), [(1, 30), (120, 30), (400, 100), (1000, 240), (5000, 240)])
def test_a_small_cluster_is_checked_for_throttling_more_often(nodes, seconds):
    assert pace.rare_page(nodes) == seconds
