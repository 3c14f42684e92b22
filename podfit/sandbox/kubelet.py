"""What a kubelet does with one pod, resizes above all. No I/O; time is an input."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from podfit.sandbox.behaviour import Behaviour, ResizeAnswer
from podfit.sandbox.container import Container, timestamp
from podfit.sandbox.objects import Json
from vpa_core.api.quantity import Amounts

RESIZE_PENDING = "PodResizePending"
RESIZE_IN_PROGRESS = "PodResizeInProgress"
# A memory decrease that cannot be applied shows no reason at first, then Error.
SECONDS_TO_RESIZE_ERROR = 1.0
MESSAGES = {
    "Deferred": "the node has too little free room",
    "Infeasible": "the node is too small",
    "Error": "the runtime did not apply it",
}


@dataclass(frozen=True)
class Room:
    """A node's allocatable resources, and what the other pods on it leave free."""

    allocatable: Mapping[str, int]
    free: Mapping[str, int]


class SimulatedPod:
    def __init__(self, pod: Json, room: Room, now: float) -> None:
        self._pod = pod
        self.behaviour = Behaviour()
        self._started = now
        self._pending_reason: str | None = None
        self._progress_reason: str | None = None
        self._allocated_at = now
        self._allocated_generation = self._generation
        self._stopping_since: float | None = None
        self._rejected_for = _lacking(self._desired_requests(), room.free)
        self.containers = [_container(spec, pod, now) for spec in self._running_specs()]

    @property
    def finished(self) -> bool:
        ordinary = [container for container in self.containers if not container.is_sidecar]
        return bool(self._rejected_for) or all(container.final_exit for container in ordinary)

    @property
    def deferred(self) -> bool:
        return self._pending_reason == "Deferred"

    def reserved(self) -> Mapping[str, int]:
        """What it takes of its node."""
        if self.finished:
            return {}
        return self._requests([container.allocated for container in self.containers])

    def measurable(self, now: float) -> list[Container]:
        """None until a usage annotation is set, as for a pod that has not been scraped yet."""
        if self.finished or not self.behaviour.usage:
            return []
        for container in self.containers:
            container.grow(self.behaviour, now)
        return [container for container in self.containers if container.running]

    def usage(self, now: float) -> dict[str, Mapping[str, int]]:
        """By container, as the metrics API has it: memory is the working set."""
        found: dict[str, Mapping[str, int]] = {}
        for container in self.measurable(now):
            used, cache = container.usage(self.behaviour), container.cache(self.behaviour)
            found[container.name] = {**used, "memory": used.get("memory", 0) + cache} if cache else used
        return found

    def sync(self, pod: Json, behaviour: Behaviour, room: Room, now: float) -> None:
        self._pod, self.behaviour = pod, behaviour
        if behaviour.frozen and "deletionTimestamp" not in pod["metadata"]:
            return
        if "deletionTimestamp" in pod["metadata"] and self._stopping_since is None:
            self._stopping_since = now
        for container in self.containers:
            container.advance(behaviour, pod["spec"].get("restartPolicy", "Always"), now)
        if self.finished or now >= self._stop_time():
            for container in self.containers:
                container.stop(now)
        elif behaviour.resize != ResizeAnswer.IGNORE:
            self._allocate(room, now)
            self._actuate(now)

    def next_change(self, now: float) -> float:
        """When it has to be synced again although nothing else has happened."""
        if self.finished:
            return math.inf
        moments = [container.next_change(self.behaviour, now) for container in self.containers]
        moments.append(self._stop_time())
        if self._in_progress():
            moments.append(self._allocated_at + self.behaviour.resize_seconds)
            moments.append(self._allocated_at + SECONDS_TO_RESIZE_ERROR)
        return min((moment for moment in moments if moment > now), default=math.inf)

    def status(self, now: float) -> Json:
        """The fields of the pod's status that a kubelet owns."""
        if self._rejected_for:
            message = f"Pod was rejected: the node has too little {self._rejected_for} left"
            return {"phase": "Failed", "reason": f"OutOf{self._rejected_for}", "message": message}
        by_name = {c.name: c.status(self.behaviour, now) for c in self.containers}
        status: Json = {
            "phase": self._phase(),
            "startTime": timestamp(self._started),
            "conditions": self._conditions(now),
            "containerStatuses": [by_name[spec["name"]] for spec in self._pod["spec"]["containers"]],
        }
        if init_specs := self._pod["spec"].get("initContainers"):
            status["initContainerStatuses"] = [
                by_name.get(spec["name"]) or self._completed_init_status(spec) for spec in init_specs
            ]
        if self.behaviour.resize != ResizeAnswer.IGNORE:
            status["observedGeneration"] = self._generation
        return status

    @property
    def _generation(self) -> int:
        return int(self._pod["metadata"].get("generation", 1))

    def _allocate(self, room: Room, now: float) -> None:
        desired = [spec.get("resources", {}) for spec in self._running_specs()]
        self._pending_reason = None
        if desired == [container.allocated for container in self.containers]:
            return
        requests = self._desired_requests()
        if self.behaviour.resize == ResizeAnswer.INFEASIBLE or _lacking(requests, room.allocatable):
            self._pending_reason = "Infeasible"
        elif self.behaviour.resize == ResizeAnswer.DEFERRED or _lacking(requests, room.free):
            self._pending_reason = "Deferred"
        else:
            for container, resources in zip(self.containers, desired, strict=True):
                container.allocated = resources
            self._allocated_at, self._allocated_generation = now, self._generation

    def _actuate(self, now: float) -> None:
        behaviour = self.behaviour
        self._progress_reason = "Error" if behaviour.resize == ResizeAnswer.ERROR else None
        held = behaviour.resize in (ResizeAnswer.ERROR, ResizeAnswer.IN_PROGRESS)
        if held or now < self._allocated_at + behaviour.resize_seconds:
            return
        changes = [
            (container, _restart_resources(spec))
            for container, spec in zip(self.containers, self._running_specs(), strict=True)
            if container.allocated != container.actual
        ]
        if all(container.can_take_allocation(behaviour, restart_for) for container, restart_for in changes):
            for container, restart_for in changes:
                container.take_allocation(behaviour, restart_for, now)
        elif now >= self._allocated_at + SECONDS_TO_RESIZE_ERROR:
            self._progress_reason = "Error"

    def _in_progress(self) -> bool:
        return any(container.allocated != container.actual for container in self.containers)

    def _stop_time(self) -> float:
        if self._stopping_since is None:
            return math.inf
        grace = float(self._pod["metadata"].get("deletionGracePeriodSeconds", 0))
        return self._stopping_since + min(self.behaviour.stop_seconds, grace)

    def _phase(self) -> str:
        if not self.finished:
            return "Running"
        exits = [c.final_exit for c in self.containers if c.final_exit and not c.is_sidecar]
        return "Failed" if any(ended["exitCode"] for ended in exits) else "Succeeded"

    def _conditions(self, now: float) -> list[Json]:
        ready = str(all(container.is_ready(self.behaviour, now) for container in self.containers))
        ours: list[Json] = [
            {"type": "Initialized", "status": "True"},
            {"type": "ContainersReady", "status": ready},
            {"type": "Ready", "status": ready},
            {"type": "PodScheduled", "status": "True"},
        ]
        if self._pending_reason and not self.finished:
            ours.append(_resize_condition(RESIZE_PENDING, self._pending_reason, self._generation))
        if self._in_progress() and not self.finished:
            generation = self._allocated_generation
            ours.append(_resize_condition(RESIZE_IN_PROGRESS, self._progress_reason, generation))
        stored = {found["type"]: found for found in self._pod.get("status", {}).get("conditions", [])}
        owned = {RESIZE_PENDING, RESIZE_IN_PROGRESS, *(condition["type"] for condition in ours)}
        foreign = [condition for kind, condition in stored.items() if kind not in owned]
        return [*foreign, *(_dated(condition, stored.get(condition["type"], {}), now) for condition in ours)]

    def _completed_init_status(self, spec: Json) -> Json:
        container = _container(spec, self._pod, self._started)
        container.started = self._started
        container.final_exit = container.terminated(0, "Completed", self._started)
        return container.status(self.behaviour, self._started) | {"ready": True}

    def _running_specs(self) -> list[Json]:
        init_specs = self._pod["spec"].get("initContainers", [])
        sidecars = [spec for spec in init_specs if _is_sidecar(spec, self._pod)]
        return [*sidecars, *self._pod["spec"]["containers"]]

    def _desired_requests(self) -> Mapping[str, int]:
        return self._requests([spec.get("resources", {}) for spec in self._running_specs()])

    def _requests(self, running: list[Json]) -> Mapping[str, int]:
        total: Counter[str] = Counter()
        for resources in running:
            total.update(Amounts.parse(resources.get("requests")))
        for spec in self._pod["spec"].get("initContainers", []):
            if not _is_sidecar(spec, self._pod):
                total |= Counter(Amounts.parse(spec.get("resources", {}).get("requests")))
        return {**total, **Amounts.parse(self._pod["spec"].get("resources", {}).get("requests"))}


def _container(spec: Json, pod: Json, now: float) -> Container:
    """A container for `spec`, or the one that the pod's status shows to be running already."""
    status = pod.get("status", {})
    statuses = status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
    found: Json = next((entry for entry in statuses if entry["name"] == spec["name"]), {})
    resources: Json = found.get("resources") or spec.get("resources", {})
    if started := found.get("state", {}).get("running", {}).get("startedAt"):
        now = datetime.fromisoformat(started).timestamp()
    sidecar, restarts = _is_sidecar(spec, pod), found.get("restartCount", 0)
    return Container(spec["name"], spec["image"], sidecar, resources, resources, now, restarts)


def _is_sidecar(spec: Json, pod: Json) -> bool:
    return spec.get("restartPolicy") == "Always" and spec in pod["spec"].get("initContainers", [])


def _restart_resources(spec: Json) -> set[str]:
    policies = spec.get("resizePolicy", [])
    return {policy["resourceName"] for policy in policies if policy["restartPolicy"] == "RestartContainer"}


def _lacking(requests: Mapping[str, int], available: Mapping[str, int]) -> str | None:
    return next((name for name, amount in requests.items() if amount > max(available.get(name, 0), 0)), None)


def _resize_condition(kind: str, reason: str | None, generation: int) -> Json:
    condition = {"type": kind, "status": "True", "observedGeneration": generation}
    return condition | {"reason": reason, "message": MESSAGES[reason]} if reason else condition


def _dated(condition: Json, stored: Json, now: float) -> Json:
    """Adds the two times, keeping the stored ones where a kubelet would."""
    unchanged = stored.get("status") == condition["status"]
    if condition["type"] == RESIZE_PENDING:
        unchanged = unchanged and stored.get("reason") == condition["reason"]
    times = {
        "lastTransitionTime": stored.get("lastTransitionTime") if unchanged else timestamp(now),
        "lastProbeTime": stored.get("lastProbeTime"),
    }
    if "observedGeneration" in condition:
        # Servers before 1.34 drop observedGeneration, which must not read as a change on every sync.
        generation = stored.get("observedGeneration", condition["observedGeneration"])
        if not unchanged or generation != condition["observedGeneration"]:
            times["lastProbeTime"] = timestamp(now)
    return condition | times
