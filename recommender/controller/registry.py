"""The VPAs that this recommender serves, and what it remembers of each."""

from collections.abc import Collection, Iterator
from operator import attrgetter

from msgspec import Struct

from recommender.history.aggregate import History
from recommender.history.peaks import merged
from recommender.history.tuning import Tuning
from vpa_core.api.meta import Key, unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.kube.store import Store

_NAME = attrgetter("name")


class VpaState(Struct):
    """One VPA's histories, and how much of them is not saved yet."""

    key: Key
    histories: dict[str, History] = {}
    is_restored: bool = False
    """Nothing is published before stored history has been looked for."""
    containers: tuple[str, ...] = ()
    """The names of its pods' containers, as last seen."""
    unsaved_since: dict[str, float] = {}
    kills: dict[str, int] = {}
    saved_kills: dict[str, int] = {}
    """By container, the kills that this process has counted, and how many of them are saved."""
    unsent_status: VpaStatus | None = None
    """What a dry run would have written, so that it reports each change once."""

    def has_unsaved_kill(self, container: str) -> bool:
        return self.kills.get(container) != self.saved_kills.get(container)

    def history(self, container: str, tuning: Tuning) -> History:
        history = self.histories.get(container)
        if history is None:
            history = self.histories[container] = History(tuning)
        return history

    def adopt(self, container: str, stored: History) -> None:
        """Take stored history in place of a shorter one, but keep what is known of OOM kills and peaks."""
        present = self.histories.get(container)
        if present is not None:
            if present.samples >= stored.samples:
                return
            if present.kills.last:
                stored.kills = present.kills
                stored.floor = present.floor or stored.floor
            stored.cpu_peaks = merged(stored.cpu_peaks, present.cpu_peaks)
            stored.memory_peaks = merged(stored.memory_peaks, present.memory_peaks)
        self.histories[container] = stored

    def update_containers(self, vpa: Vpa, pods: Collection[Pod], *, sidecars: bool) -> None:
        """Settle which containers to recommend for. A renamed one goes with its last running pod."""
        if pods:
            current = [pod for pod in pods if not pod.is_finished] or [max(pods, key=_created)]
            names: set[str] = set()
            for pod in current:
                names.update(container_names(pod, sidecars=sidecars))
            self.containers = tuple(names)
        elif not self.containers:
            # After a restart with no pods, the status tells which histories were still current.
            published = {
                entry.container_name for entry in vpa.status.recommendation.container_recommendations
            }
            self.containers = tuple(published & self.histories.keys() or self.histories)


class VpaRegistry:
    """The VPAs that name this recommender."""

    def __init__(self, vpas: Store[Vpa], recommender_name: str) -> None:
        self._vpas = vpas
        self.recommender_name = recommender_name
        self._states: dict[Key, VpaState] = {}

    def serves(self, vpa: Vpa) -> bool:
        names = [recommender.name for recommender in vpa.spec.recommenders]
        return self.recommender_name in (names or ["default"])

    def follow(self, key: Key) -> VpaState | None:
        """Start or stop tracking a VPA, as the cache now has it. Returns the entry if it is a new one."""
        vpa = self._vpas.get(key)
        if vpa and self.serves(vpa):
            return None if key in self._states else self._states.setdefault(key, VpaState(key))
        # One that has become unreadable keeps its history until it is mended.
        if key not in self._vpas.unreadable:
            self._states.pop(key, None)
        return None

    def get(self, key: Key) -> tuple[Vpa, VpaState] | None:
        vpa, state = self._vpas.get(key), self._states.get(key)
        return (vpa, state) if vpa and state else None

    def restored(self, key: Key) -> tuple[Vpa, VpaState] | None:
        entry = self.get(key)
        return entry if entry and entry[1].is_restored else None

    def keys(self) -> list[Key]:
        return list(self._states)

    def __iter__(self) -> Iterator[tuple[Vpa, VpaState]]:
        """The restored ones, each looked up when its turn comes, so the caller may await."""
        return filter(None, map(self.restored, self.keys()))


def container_names(pod: Pod, *, sidecars: bool) -> list[str]:
    return list(map(_NAME, pod.long_running if sidecars else pod.spec.containers))


def _created(pod: Pod) -> float:
    return unix_time(pod.metadata.creation_timestamp)
