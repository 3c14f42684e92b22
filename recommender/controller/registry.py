"""The VPAs that this recommender serves, and what it remembers of each."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from recommender.estimators.hpa_load import LoadTracker
from recommender.estimators.protocol import Workload
from recommender.history.aggregate import History
from recommender.history.peaks import merged
from recommender.history.tuning import Tuning
from recommender.policy import Defaults
from vpa_core.api.meta import Condition, Key, unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa, VpaStatus
from vpa_core.cluster.caches import Cluster
from vpa_core.policy.resolve import EffectivePolicy, resolve
from vpa_core.state.hints import last_loads


class Planned(Struct, frozen=True):
    """The sizes of a VPA's groups of pods, and what they were planned from."""

    condition: Condition
    inputs: object


class VpaState(Struct):
    """One VPA's histories, and how much of them is not saved yet."""

    key: Key
    histories: dict[str, History] = {}
    loads: dict[tuple[str, str], LoadTracker] | None = None
    """They are stored in the VPA's hints, and None until those have been read."""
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
    pod_sizes: Planned | None = None

    def has_unsaved_kill(self, container: str) -> bool:
        return self.kills.get(container) != self.saved_kills.get(container)

    def history(self, container: str, tuning: Tuning) -> History:
        if container not in self.histories:
            self.histories[container] = History(tuning)
        return self.histories[container]

    def adopt(self, container: str, stored: History) -> None:
        """Take stored history in place of a shorter one, but keep what is known of OOM kills and peaks."""
        present = self.histories.get(container)
        if present is not None:
            if present.samples >= stored.samples:
                return
            if present.kills.last:
                stored.kills = present.kills
            stored.kills.horizon = max(stored.kills.horizon, present.kills.horizon)
            stored.floor = present.floor or stored.floor
            stored.cpu_peaks = merged(stored.cpu_peaks, present.cpu_peaks)
            stored.memory_peaks = merged(stored.memory_peaks, present.memory_peaks)
        elif self.containers and container not in self.containers:
            # Checkpoints come out of a backup one by one, and there may be no pod to name the containers.
            self.containers += (container,)
        self.histories[container] = stored

    def update_containers(self, vpa: Vpa, pods: Collection[Pod], *, sidecars: bool) -> None:
        """Settle which containers to recommend for. A renamed one goes with its last running pod."""
        if pods:
            current = [pod for pod in pods if not pod.is_finished] or [max(pods, key=_created)]
            names = {name for pod in current for name in container_names(pod, sidecars=sidecars)}
            self.containers = tuple(names)
        elif not self.containers:
            # After a restart with no pods, the status tells which histories were still current.
            entries = vpa.status.recommendation.container_recommendations
            published = {entry.container_name for entry in entries} & self.histories.keys()
            # One that is as recent as those has not been renamed: its checkpoint came after the status.
            oldest = min((self.histories[name].active_at for name in published), default=0.0)
            self.containers = tuple(name for name, own in self.histories.items() if own.active_at >= oldest)


@dataclass
class VpaRegistry:
    """The VPAs that name this recommender."""

    cluster: Cluster
    recommender_name: str
    defaults: Defaults
    default_policy: EffectivePolicy
    _states: dict[Key, VpaState] = field(default_factory=dict)

    def serves(self, vpa: Vpa) -> bool:
        names = [recommender.name for recommender in vpa.spec.recommenders]
        return self.recommender_name in (names or ["default"])

    def follow(self, key: Key) -> VpaState | None:
        """Start or stop tracking a VPA, as the cache now has it. Returns the entry if it is a new one."""
        vpa = self.cluster.vpas.get(key)
        if vpa and self.serves(vpa):
            return None if key in self._states else self._states.setdefault(key, VpaState(key))
        # One that has become unreadable keeps its history until it is mended. With none, it starts over then.
        state = self._states.get(key)
        if key not in self.cluster.vpas.unreadable or not (state and state.is_restored):
            self._states.pop(key, None)
        return None

    def get(self, key: Key) -> tuple[Vpa, VpaState] | None:
        vpa, state = self.cluster.vpas.get(key), self._states.get(key)
        return (vpa, state) if vpa and state else None

    def restored(self, key: Key) -> tuple[Vpa, VpaState] | None:
        entry = self.get(key)
        return entry if entry and entry[1].is_restored else None

    def workload(self, vpa: Vpa, state: VpaState) -> Workload:
        """What an estimator needs to know about the VPA. Also brings `state.containers` up to date."""
        pods = self.cluster.pods.pods_of(vpa)
        state.update_containers(vpa, pods, sidecars=self.defaults.sidecars)
        if state.loads is None:
            state.loads = {key: LoadTracker(load) for key, load in last_loads(vpa).items()}
        return Workload(
            vpa=replace(vpa, status=state.unsent_status) if state.unsent_status else vpa,
            policy=resolve(vpa, self.default_policy),
            pods=pods,
            hpas=self.cluster.hpas_of(vpa),
            server_version=self.cluster.server_version,
            histories=state.histories,
            rules=self.defaults.rules(vpa, state.containers),
            loads=state.loads,
        )

    def keys(self) -> list[Key]:
        return list(self._states)

    def __iter__(self) -> Iterator[tuple[Vpa, VpaState]]:
        """The restored ones, each looked up when its turn comes, so the caller may await."""
        return filter(None, map(self.restored, self.keys()))


def container_names(pod: Pod, *, sidecars: bool) -> list[str]:
    return [container.name for container in (pod.long_running if sidecars else pod.spec.containers)]


def _created(pod: Pod) -> float:
    return unix_time(pod.metadata.creation_timestamp)
