"""One simulated container: it starts, turns ready, is resized, dies and restarts. No I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from podfit.sandbox.behaviour import Behaviour
from podfit.sandbox.objects import Json
from vpa_core.api.quantity import Amounts

# How long a container that needs more than its limit runs before it is killed.
SECONDS_TO_OOM = 1.0


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Container:
    name: str
    image: str
    is_sidecar: bool
    allocated: Json
    actual: Json
    started: float
    restarts: int = 0
    last_exit: Json | None = None
    final_exit: Json | None = None
    restart_due: float | None = None
    # The memory limit that the pod's cgroup kept when this container was resized while it was down.
    stale_limit: float = math.inf
    grown: float = 0
    _growth: int = 0
    _grown_at: float = 0

    @property
    def running(self) -> bool:
        return self.final_exit is None and self.restart_due is None

    def usage(self, behaviour: Behaviour) -> Mapping[str, int]:
        """What it uses: what it would like, as far as its limits allow."""
        limits = self.limits
        wanted = {**behaviour.usage_of(self.name)}
        if self.grown:
            wanted["memory"] = self._wanted_memory(behaviour)
        return {name: int(min(amount, limits.get(name, amount))) for name, amount in wanted.items()}

    @property
    def limits(self) -> Mapping[str, float]:
        return {**Amounts.parse(self.actual.get("limits")), "memory": self._memory_ceiling()}

    def cache(self, behaviour: Behaviour) -> int:
        return int(min(behaviour.cache, max(self._memory_ceiling() - self._wanted_memory(behaviour), 0)))

    def grow(self, behaviour: Behaviour, now: float) -> None:
        """What it has grown stays when the growth ends, and goes when it exits."""
        self.grown = self.grown + self._growth * (now - self._grown_at) if self.running else 0
        self._growth, self._grown_at = behaviour.growth, now

    def advance(self, behaviour: Behaviour, restart_policy: str, now: float) -> None:
        self.grow(behaviour, now)
        if self.restart_due is not None and now >= self.restart_due:
            self._start_again(now)
        if not self.running:
            return
        if self.is_sidecar:
            restart_policy = "Always"
        if self._needs_more_memory(behaviour) and now >= self.started + SECONDS_TO_OOM:
            self._exit(137, "OOMKilled", behaviour, now, for_good=restart_policy == "Never")
        elif not self.is_sidecar and now >= self.started + behaviour.run_seconds:
            self._exit(0, "Completed", behaviour, now, for_good=restart_policy != "Always")

    def can_take_allocation(self, behaviour: Behaviour, restart_for: set[str]) -> bool:
        """False while the new memory limit is below what it uses."""
        if not self.running or self._restarts_for_allocation(restart_for):
            return True
        new_limit = _memory_limit(self.allocated)
        return new_limit >= _memory_limit(self.actual) or self.usage(behaviour).get("memory", 0) < new_limit

    def take_allocation(self, behaviour: Behaviour, restart_for: set[str], now: float) -> None:
        if behaviour.stale_cgroup and self.last_exit and self._needs_more_memory(behaviour):
            self.stale_limit = min(self.stale_limit, _memory_limit(self.actual))
        if self.running and self._restarts_for_allocation(restart_for):
            self.last_exit = self.terminated(137, "Error", now)
            self._start_again(now)
        self.actual = self.allocated

    def stop(self, now: float) -> None:
        if self.final_exit is None:
            self.final_exit = self.terminated(143, "Error", now)
            self.restart_due = None

    def is_ready(self, behaviour: Behaviour, now: float) -> bool:
        if not self.running or (self.last_exit and self._needs_more_memory(behaviour)):
            return False
        ready_for = now - self.started - behaviour.ready_seconds
        if ready_for < 0:
            return False
        return not behaviour.flap_seconds or ready_for // behaviour.flap_seconds % 2 == 0

    def next_change(self, behaviour: Behaviour, now: float) -> float:
        if not self.running:
            return self.restart_due or math.inf
        ready_at = self.started + behaviour.ready_seconds
        moments = [ready_at, self.started + behaviour.run_seconds]
        if behaviour.flap_seconds and now >= ready_at:
            moments.append(now + behaviour.flap_seconds - (now - ready_at) % behaviour.flap_seconds)
        if self._needs_more_memory(behaviour):
            moments.append(self.started + SECONDS_TO_OOM)
        elif behaviour.growth:
            room = self._memory_ceiling() - self._wanted_memory(behaviour)
            moments.append(now + room / behaviour.growth + 0.01)
        return min((moment for moment in moments if moment > now), default=math.inf)

    def status(self, behaviour: Behaviour, now: float) -> Json:
        status = {
            "name": self.name,
            "image": self.image,
            "imageID": self.image,
            "ready": self.is_ready(behaviour, now),
            "started": self.running,
            "restartCount": self.restarts,
            "state": self._state(),
            "lastState": {"terminated": self.last_exit} if self.last_exit else {},
            "resources": self.actual,
        }
        if requests := self.allocated.get("requests"):
            status["allocatedResources"] = requests
        return status

    def _state(self) -> Json:
        if self.final_exit:
            return {"terminated": self.final_exit}
        if self.restart_due is not None:
            return {"waiting": {"reason": "CrashLoopBackOff"}}
        return {"running": {"startedAt": timestamp(self.started)}}

    def _needs_more_memory(self, behaviour: Behaviour) -> bool:
        return self._wanted_memory(behaviour) > self._memory_ceiling()

    def _wanted_memory(self, behaviour: Behaviour) -> int:
        return behaviour.usage_of(self.name).get("memory", 0) + int(self.grown)

    def _memory_ceiling(self) -> float:
        return min(self.stale_limit, _memory_limit(self.actual))

    def _restarts_for_allocation(self, restart_for: set[str]) -> bool:
        return any(
            self.allocated.get(side, {}).get(resource) != self.actual.get(side, {}).get(resource)
            for side in ("requests", "limits")
            for resource in restart_for
        )

    def _exit(self, code: int, reason: str, behaviour: Behaviour, now: float, *, for_good: bool) -> None:
        if for_good:
            self.final_exit = self.terminated(code, reason, now)
        else:
            self.last_exit = self.terminated(code, reason, now)
            self.restart_due = now + behaviour.backoff_seconds

    def _start_again(self, now: float) -> None:
        self.restarts += 1
        self.grown = 0
        self.started = now
        self.restart_due = None

    def terminated(self, code: int, reason: str, now: float) -> Json:
        return {
            "exitCode": code,
            "reason": reason,
            "startedAt": timestamp(self.started),
            "finishedAt": timestamp(now),
        }


def _memory_limit(resources: Json) -> float:
    limit: float = Amounts.parse(resources.get("limits")).get("memory", math.inf)
    return limit
