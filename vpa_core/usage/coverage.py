"""Says which nodes give which signals, and why the others do not: as metrics, as data and in the log."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Final, Literal, NamedTuple

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from vpa_core.api.meta import View
from vpa_core.log import get_logger
from vpa_core.runtime.names import DRY_RUN_SUFFIX
from vpa_core.runtime.published import PublishedSettings

log = get_logger(__name__)

_EXAMPLES = 10


class Problem(StrEnum):
    """Why a kubelet is not read."""

    NONE = ""
    DISABLED = "Disabled"
    NO_ADDRESS = "NoAddress"
    UNVERIFIED = "Unverified"
    REFUSED = "Refused"
    UNREACHABLE = "Unreachable"
    FAILING = "Failing"


ADVICE: Final = {
    Problem.DISABLED: "To read the kubelets, set kubelets.read=true in the chart, or --read-kubelets.",
    Problem.NO_ADDRESS: "Check that the updater may list nodes, and that their status has an address.",
    Problem.UNVERIFIED: (
        "Have the cluster's CA sign the kubelets' certificates, or pass --kubelet-certificate-authority "
        "or --kubelet-insecure-tls."
    ),
    Problem.REFUSED: "Grant get on nodes/stats and nodes/metrics.",
    Problem.UNREACHABLE: "Check the node, and that the updater may connect to its kubelet's port.",
    Problem.FAILING: "Look at the kubelet's log.",
}

Source = Literal["kubelet", "metrics-api", "none"]


class Coverage(NamedTuple):
    source: Source
    has_throttling: bool
    has_stalls: bool
    problem: Problem


class Group(View, frozen=True):
    """Nodes that give the same signals."""

    coverage: Coverage
    count: int
    examples: tuple[str, ...]


class PublishedCoverage(PublishedSettings, frozen=True):
    """For `podfit doctor`, whose user can seldom reach a kubelet or the updater."""

    groups: tuple[Group, ...] = ()


def config_map_name(shard: int | None, *, dry_run: bool) -> str:
    return f"podfit-updater-signals{'' if shard is None else f'-shard-{shard}'}{DRY_RUN_SUFFIX * dry_run}"


def grouped(nodes: Iterable[tuple[str, Coverage]]) -> tuple[Group, ...]:
    names = defaultdict(list)
    for name, coverage in nodes:
        names[coverage].append(name)
    return tuple(
        Group(coverage, len(found), tuple(heapq.nsmallest(_EXAMPLES, found)))
        for coverage, found in sorted(names.items())
    )


class CoverageMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, groups: Callable[[], Iterable[Group]]) -> None:
        self._groups = groups
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        labels = ("source", "throttling", "stalls", "problem")
        counts = GaugeMetricFamily(
            "podfit_updater_signal_nodes",
            "Nodes with pods under an in-place VPA, by the signals that they give, and why not more.",
            labels=labels,
        )
        examples = GaugeMetricFamily(
            "podfit_updater_signal_node_info",
            f"Names up to {_EXAMPLES} nodes of each series of podfit_updater_signal_nodes.",
            labels=("node", *labels),
        )
        for group in self._groups():
            source, has_throttling, has_stalls, problem = group.coverage
            values = (source, str(has_throttling).lower(), str(has_stalls).lower(), problem.value)
            counts.add_metric(values, group.count)
            for node in group.examples:
                examples.add_metric((node, *values), 1)
        return counts, examples


class ProblemLog:
    """One line for each kind of problem, however many nodes have it."""

    def __init__(self) -> None:
        self._said: set[tuple[str, Problem]] = set()

    def note(self, loss: str, node: str, problem: Problem, error: Exception) -> None:
        if (loss, problem) in self._said:
            log.debug(loss, node=node, error=error)
            return
        self._said.add((loss, problem))
        say = log.info if problem == Problem.NO_ADDRESS else log.warning
        say(f"{loss} {ADVICE[problem]} `podfit doctor` lists the nodes.", node=node, error=error)
