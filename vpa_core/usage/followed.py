"""The pods that are followed on one node, and when its kubelet is next worth asking. No I/O."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.api.signals import PodSignals
from vpa_core.usage import cadvisor, pace
from vpa_core.usage.history import History
from vpa_core.usage.metrics_api import Reading
from vpa_core.usage.risk import CALM, Risk, assess
from vpa_core.usage.skew import Skew
from vpa_core.usage.summary import Summary

# In multiples of pace.SAMPLE: how long a container counts as new, stays urgent, and can be due for a sample.
_NEW, _URGENT, _LATEST = 4.0, 4.5, 3.5


@dataclass(slots=True, eq=False)
class FollowedPod:
    pod: Pod
    histories: tuple[History, ...] = ()
    watched_until: float = 0.0

    def history_of(self, container: str) -> History | None:
        for history in self.histories:
            if history.name == container:
                return history
        return None

    def update(self, pod: Pod) -> None:
        """A container keeps its history for as long as its run lasts."""
        histories = []
        for container in pod.long_running:
            status = pod.status_of(container.name)
            if status is None or status.state.running is None:
                continue
            started = unix_time(status.state.running.started_at)
            history = self.history_of(container.name)
            if history is None or history.started != started:
                history = History(container.name, started)
            limits = pod.effective_resources(container).limits
            history.cpu_limit, history.memory_limit = limits.get(CPU), limits.get(MEMORY)
            histories.append(history)
        self.pod, self.histories = pod, tuple(histories)

    def signals(self, now: float) -> PodSignals:
        return {history.name: found for history in self.histories if (found := history.signals(now))}


class FollowedNode:
    def __init__(self, name: str, tell: Callable[[FollowedPod], None]) -> None:
        self.name = name
        self._tell = tell
        self.skew = Skew()
        self.pods: dict[str, FollowedPod] = {}
        """By UID."""
        self._risks: dict[History, Risk] = {}
        """Of the few that are not calm, or are still urgent or new."""
        self._watched: set[FollowedPod] = set()
        self.has_new_filling = False
        """Whether a container that may be filling shared memory has had a sample since the last page."""

    def put(self, pod: Pod, now: float) -> bool:
        """Returns whether the next summary may be due sooner now."""
        followed = self.pods.get(pod.metadata.uid) or self.pods.setdefault(pod.metadata.uid, FollowedPod(pod))
        before = followed.histories
        starved = {h: h.cpu_limit for h in before if self._risks.get(h, CALM).is_starved}
        followed.update(pod)
        # The next samples show whether the new limit is enough.
        resized = [history for history, limit in starved.items() if history.cpu_limit != limit]
        for history in resized:
            history.urgent_until = now + _URGENT * pace.SAMPLE
        self._forget(history for history in before if history not in followed.histories)
        new = [h for h in followed.histories if h not in before and self._is_new(h, now)]
        self._risks.update(dict.fromkeys(new, CALM))
        return bool(new or resized)

    def drop(self, uid: str) -> None:
        if followed := self.pods.pop(uid, None):
            self._watched.discard(followed)
            self._forget(followed.histories)

    def watch(self, followed: FollowedPod, until: float) -> None:
        followed.watched_until = max(followed.watched_until, until)
        self._watched.add(followed)

    def is_at_risk(self, followed: FollowedPod, now: float) -> bool:
        return now < followed.watched_until or any(
            self._risks.get(history, CALM).is_telling for history in followed.histories
        )

    def take_summary(self, summary: Summary, now: float) -> None:
        has_stalls = summary.has_stalls
        for stats in summary.pods or ():
            if followed := self.pods.get(stats.pod_ref.uid):
                changed = []
                for container in stats.containers or ():
                    history = followed.history_of(container.name)
                    if history is not None and history.add_stats(container, has_stalls, self.skew, now):
                        changed.append(history)
                if changed:
                    self._review(followed, changed, now)

    def take_readings(self, followed: FollowedPod, readings: Sequence[Reading], now: float) -> bool:
        """Returns whether any was new."""
        changed = []
        for reading in readings:
            history = followed.history_of(reading.container)
            if history is not None and history.add_reading(reading, self.skew, now):
                changed.append(history)
        self._review(followed, changed, now)
        return bool(changed)

    def take_page(self, cgroups: Iterable[cadvisor.Cgroup], now: float) -> None:
        for (uid, container), cgroup in {(c.pod_uid, c.container): c for c in cgroups}.items():
            followed = self.pods.get(uid)
            history = followed.history_of(container) if followed else None
            if followed and history is not None and history.add_cgroup(cgroup, self.skew, now):
                self._review(followed, [history], now)
        self.has_new_filling = False

    def lose_pages(self) -> None:
        for history in self._histories():
            history.lose_pages()

    def summary_due(self, last_read: float, now: float) -> float:
        due = last_read + pace.SUMMARY
        for history, risk in self._risks.items():
            is_urgent = now < history.urgent_until
            if not (is_urgent or (len(history) < 2 and self._is_new(history, now))):
                continue
            # Asking before cAdvisor can have the next sample would only repeat the last.
            if not history.at or now < history.at + _LATEST * pace.SAMPLE:
                pause = pace.SOON if not is_urgent else pace.CREEPING if risk.is_creeping else pace.URGENT
                due = min(due, max(history.at + pace.SAMPLE, last_read + pause))
        return due

    def page_due(self, last_read: float, now: float, rare_page: float) -> float:
        if self.has_new_filling:
            return last_read + pace.SAMPLE / 2
        self._watched = {followed for followed in self._watched if now < followed.watched_until}
        is_needed = any(risk.is_starved for risk in self._risks.values()) or any(
            history.cpu_limit for followed in self._watched for history in followed.histories
        )
        if is_needed:
            return last_read + pace.PAGE
        return last_read + rare_page if self.page_series() else math.inf

    def page_series(self) -> frozenset[bytes]:
        """Those that are of use here. The memory series lie much further down the page."""
        series: frozenset[bytes] = frozenset()
        if any(history.cpu_limit for history in self._histories()):
            series |= cadvisor.THROTTLING_SERIES
        if any(risk.has_cache for risk in self._risks.values()):
            series |= cadvisor.MEMORY_SERIES
        return series

    def _review(self, followed: FollowedPod, changed: Iterable[History], now: float) -> None:
        is_watched, is_telling = now < followed.watched_until, False
        for history in changed:
            risk = assess(history)
            if risk.is_urgent:
                history.urgent_until = history.at + _URGENT * pace.SAMPLE
            if risk != CALM or now < history.urgent_until or self._is_new(history, now):
                self._risks[history] = risk
            else:
                self._risks.pop(history, None)
            self.has_new_filling |= risk.is_filling or (risk.has_cache and is_watched)
            is_telling |= risk.is_telling or is_watched
        if is_telling:
            self._tell(followed)

    def _is_new(self, history: History, now: float) -> bool:
        return now < history.started + self.skew.offset + _NEW * pace.SAMPLE

    def _histories(self) -> Iterator[History]:
        return (history for followed in self.pods.values() for history in followed.histories)

    def _forget(self, histories: Iterable[History]) -> None:
        for history in histories:
            self._risks.pop(history, None)
