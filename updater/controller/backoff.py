"""The pods that are left alone for a while, because a request about them failed or is under way."""

from collections.abc import Iterable

from updater.clock import Clock
from updater.plan.reasons import Reason
from updater.plan.snapshot import Backoff
from vpa_core.api.pod import Pod
from vpa_core.cluster.caches import Cluster
from vpa_core.kube.errors import ApiError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
# A crash-looping pod changes all the time, so a conflict says nothing about the next try.
_LONGEST_URGENT_PAUSE = 1.0


class Backoffs:
    """Each failure in a row doubles a pod's pause."""

    def __init__(self, cluster: Cluster, clock: Clock) -> None:
        self._pods = cluster.pods
        self._clock = clock
        self._current: dict[str, Backoff] = {}
        self._next_pauses: dict[str, float] = {}
        cluster.pods.subscribe(self._on_pod)

    def __len__(self) -> int:
        return len(self._current)

    def __contains__(self, pod: Pod) -> bool:
        return pod.metadata.uid in self._current

    def of(self, pods: Iterable[Pod]) -> dict[str, Backoff]:
        """By UID."""
        return {pod.metadata.uid: self._current[pod.metadata.uid] for pod in pods if pod in self}

    def may_be_disrupted(self, pod: Pod) -> bool:
        return pod in self and self._current[pod.metadata.uid].may_be_disrupted

    def is_over(self, pod: Pod) -> bool:
        backoff = self._current.get(pod.metadata.uid)
        return backoff is not None and backoff.until is not None and backoff.until <= self._clock()

    def begin_request(self, pod: Pod) -> None:
        self._current[pod.metadata.uid] = Backoff(Reason.RESIZING, "a request is under way", None, True)

    def end_request(self, pod: Pod, error: ApiError | None, *, is_urgent: bool = False) -> None:
        if error is None:
            self._forget(pod)
        elif error.is_conflict or error.is_not_found:
            self.mark_stale(pod, is_urgent=is_urgent)
        elif budget := error.cause("DisruptionBudget"):
            self._pause(pod, Reason.PDB, budget.message)
        elif error.is_transient:
            self._pause(pod, Reason.RETRYING, f"a request failed: {error}", may_be_disrupted=True)
        else:
            advice = " Grant the updater this permission." if error.is_unauthorized else ""
            self._pause(pod, Reason.REQUEST_DENIED, error.message[:500] + advice)

    def mark_stale(self, pod: Pod, *, is_urgent: bool) -> None:
        """The pod has to be read again: at once, unless that keeps happening."""
        if is_urgent and pod.metadata.uid in self._next_pauses:
            self._next_pauses[pod.metadata.uid] = _LONGEST_URGENT_PAUSE
        self._pause(pod, Reason.RETRYING, "the pod has changed", may_be_disrupted=True, first_pause=0.0)

    def lift(self, pod: Pod) -> None:
        """Allows another try. If that fails too, the pause is longer."""
        self._current.pop(pod.metadata.uid, None)

    def _pause(
        self,
        pod: Pod,
        reason: Reason,
        message: str,
        *,
        may_be_disrupted: bool = False,
        first_pause: float = _FIRST_PAUSE,
    ) -> None:
        uid, cached = pod.metadata.uid, self._pods.get(pod.key)
        if cached is None or cached.metadata.uid != uid:
            self._forget(pod)
            return
        pause = self._next_pauses.get(uid, first_pause)
        self._next_pauses[uid] = min(max(pause, _FIRST_PAUSE) * 2, _LONGEST_PAUSE)
        self._current[uid] = Backoff(reason, message, self._clock() + pause, may_be_disrupted)

    def _forget(self, pod: Pod) -> None:
        self.lift(pod)
        self._next_pauses.pop(pod.metadata.uid, None)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None:
            self._forget(old)
