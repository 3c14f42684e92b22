"""Tells of settings that cannot be read. No webhook checks those on a Namespace or a workload."""

from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.events import EventRecorder
from vpa_core.log import get_logger
from vpa_core.policy.settings import Mistake, mistakes_in

log = get_logger(__name__)


class MistakeReporter:
    """Once for each namespace, however many of its VPAs inherit the mistake, and again if it comes back."""

    def __init__(self, events: EventRecorder) -> None:
        self._events = events
        self._affected: dict[tuple[str, Mistake], set[str]] = {}

    def on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        present = mistakes_in(new) if new else []
        if old:
            for mistake in set(mistakes_in(old)).difference(present):
                self._forget(old, mistake)
        if new:
            for mistake in present:
                self._report(new, mistake)

    def _forget(self, vpa: Vpa, mistake: Mistake) -> None:
        affected = self._affected.pop((vpa.metadata.namespace, mistake), set())
        affected.discard(vpa.metadata.name)
        if affected:
            self._affected[vpa.metadata.namespace, mistake] = affected

    def _report(self, vpa: Vpa, mistake: Mistake) -> None:
        affected = self._affected.setdefault((vpa.metadata.namespace, mistake), set())
        if not affected:
            log.warning(str(mistake), namespace=vpa.metadata.namespace)
            self._events.record(kinds.VPA, vpa, "InvalidSetting", str(mistake), "Warning")
        affected.add(vpa.metadata.name)
