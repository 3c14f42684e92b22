"""Reads one node's kubelet. Each node has a task of its own, so that a hung kubelet delays no other."""

import asyncio
import random
from collections.abc import Callable

from vpa_core.api.node import Node
from vpa_core.kube.store import Store
from vpa_core.log import get_logger
from vpa_core.usage import pace
from vpa_core.usage.coverage import Coverage, Problem, ProblemLog
from vpa_core.usage.fallback import Fallback
from vpa_core.usage.followed import FollowedNode
from vpa_core.usage.kubelet import Address, KubeletClient, KubeletError

log = get_logger(__name__)

_NO_SUMMARY = "Cannot read a kubelet, so the signals of its pods come later, from the metrics API."
_NO_PAGE = "Cannot read a kubelet's /metrics/cadvisor, so throttling and shared memory go unseen there."


class NodeReader:
    def __init__(
        self,
        node: FollowedNode,
        nodes: Store[Node],
        fallback: Fallback,
        problems: ProblemLog,
        rare_page: Callable[[], float],
        clock: Callable[[], float],
    ) -> None:
        self.node = node
        self._nodes = nodes
        self._fallback = fallback
        self._problems = problems
        self._rare_page = rare_page
        self._clock = clock
        self._woken = asyncio.Event()
        self._problem: Problem | None = None
        self._page_problem = Problem.NONE
        self._has_stalls = False
        self._summary_read = self._page_read = 0.0
        self._not_before = self._page_not_before = 0.0
        self._pause = 0.0

    @property
    def coverage(self) -> Coverage | None:
        """None until it has been asked."""
        if self._problem is None:
            return None
        if self._problem:
            return Coverage(
                "metrics-api" if self._fallback.is_served else "none", False, False, self._problem
            )
        return Coverage("kubelet", not self._page_problem, self._has_stalls, self._page_problem)

    def wake(self) -> None:
        """Has it work out afresh when to read."""
        self._woken.set()

    def retry(self) -> None:
        self._not_before = self._page_not_before = self._pause = 0.0
        self.wake()

    def disable(self) -> None:
        self._problem = Problem.DISABLED
        self._fallback.add(self.node)

    async def run(self, kubelets: KubeletClient, delay: float) -> None:
        """Until the node has no pods left. `delay` spreads the first reads of many nodes."""
        self._not_before = self._clock() + delay
        self._page_read = self._clock() + (delay / pace.SUMMARY - 1) * self._rare_page()
        while self.node.pods:
            now, node = self._clock(), self.node
            summary_due = self._not_before
            if not self._problem:
                summary_due = max(summary_due, node.summary_due(self._summary_read, now))
            page_due = summary_due
            if self._problem == Problem.NONE:
                page_due = max(self._page_not_before, node.page_due(self._page_read, now, self._rare_page()))
            if now < (due := min(summary_due, page_due)):
                await self._sleep(due - now)
            else:
                await self._read(kubelets, is_summary=summary_due <= now)
        # Its last read may have failed after its last pod went.
        self._fallback.discard(self.node)

    async def _sleep(self, seconds: float) -> None:
        self._woken.clear()
        timer = asyncio.get_running_loop().call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()

    async def _read(self, kubelets: KubeletClient, *, is_summary: bool) -> None:
        with log.surviving("Cannot follow a node", node=self.node.name):
            await (self._read_summary(kubelets) if is_summary else self._read_page(kubelets))
            return
        self._not_before = self._page_not_before = self._clock() + pace.LONGEST_RETRY

    async def _read_summary(self, kubelets: KubeletClient) -> None:
        self._summary_read = self._clock()
        try:
            summary = await kubelets.summary(self._address(), self.node.skew)
        except KubeletError as error:
            self._problems.note(_NO_SUMMARY, self.node.name, error.problem, error)
            self._problem = error.problem
            self._pause = min(2 * self._pause or pace.RETRY, pace.LONGEST_RETRY)
            self._not_before = self._clock() + self._pause * random.uniform(0.8, 1.0)
            self.node.lose_pages()
            self._fallback.add(self.node)
            return
        self._problem, self._pause, self._has_stalls = Problem.NONE, 0.0, summary.has_stalls
        self._fallback.discard(self.node)
        self.node.take_summary(summary, self._clock())

    async def _read_page(self, kubelets: KubeletClient) -> None:
        self._page_read = self._clock()
        try:
            cgroups = await kubelets.page(self._address(), self.node.skew, self.node.page_series())
        except KubeletError as error:
            self._problems.note(_NO_PAGE, self.node.name, error.problem, error)
            self._page_not_before = self._clock() + (pace.LONGEST_RETRY if self._page_problem else pace.PAGE)
            self._page_problem = error.problem
            self.node.lose_pages()
            return
        self._page_problem = Problem.NONE
        self.node.take_page(cgroups, self._clock())

    def _address(self) -> Address:
        node = self._nodes.get(("", self.node.name))
        if address := node and node.kubelet:
            return address
        raise KubeletError(Problem.NO_ADDRESS, "no address is known")
