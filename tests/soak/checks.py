"""The soak's assertions. Each returns what is wrong, and uses none of the updater's own reasoning."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from vpa_core.api.meta import Key
from vpa_core.state.manual_resize import MANUAL_ANNOTATION

TOLERANCE = 0.5
# A rollout may remove a pod while an eviction is on its way, and no watch is instant.
NOTICE_SECONDS = 10


@dataclass
class Life:
    """One pod, as the audit log shows it."""

    versions: list = field(default_factory=list)
    """The writes that answered with the pod, oldest version first."""
    evicted: float = math.inf
    deleted: float = math.inf

    def states_during(self, start, end):
        """Every version that may have been the stored one at some moment in between."""
        before = [write.pod for write in self.versions if write.answered <= start]
        during = [write.pod for write in self.versions if write.answered > start and write.received <= end]
        return before[-1:] + during

    def may_serve(self, write, *, settled):
        if self.evicted < write.received or self.deleted < write.received - NOTICE_SECONDS:
            return False
        moment = min(write.received, self.deleted - 0.001)
        return any(
            pod.is_ready and (not settled or not self._is_resizing(pod))
            for pod in self.states_during(moment, write.answered)
        )

    def _is_resizing(self, pod):
        """By the latest resize up to this version. An unboost needs no budget, so it does not count."""
        resizes = [w.pod for w in self.versions if w.action == "resize" and _version(w.pod) <= _version(pod)]
        return bool(resizes) and not resizes[-1].is_boosted and _differs_from_spec(pod)


def lives_of(writes):
    lives = defaultdict(Life)
    for write in writes:
        if write.pod:
            lives[write.key].versions.append(write)
        if write.action == "eviction":
            lives[write.key].evicted = min(lives[write.key].evicted, write.answered)
        elif write.action == "delete":
            lives[write.key].deleted = min(lives[write.key].deleted, write.received)
    for life in lives.values():
        life.versions.sort(key=lambda write: _version(write.pod))
    return lives


def workload_key(pod_key):
    """Pods are named WORKLOAD-HASH-SUFFIX."""
    return Key(pod_key.namespace, pod_key.name.rsplit("-", 2)[0])


def overspent_budgets(fleet, writes):
    """Each eviction leaves enough other pods Ready, and each resize enough that are not resizing either."""
    workloads, lives, siblings = _by_key(fleet), lives_of(writes), defaultdict(dict)
    for key, life in lives.items():
        siblings[workload_key(key)][key] = life
    problems = []
    for write in writes:
        is_resize = write.action == "resize" and not write.pod.is_boosted and _differs_from_spec(write.pod)
        if is_resize or write.action == "eviction":
            replicas = workloads[workload_key(write.key)].replicas
            others = [life for key, life in siblings[workload_key(write.key)].items() if key != write.key]
            serving = sum(life.may_serve(write, settled=is_resize) for life in others)
            if serving < replicas - max(int(replicas * TOLERANCE), 1):
                problems.append(f"{_describe(write)} left {serving} of {replicas} replicas undisturbed")
    return problems


def groundless_evictions(fleet, writes):
    """Only mode Recreate, or a kubelet's answer Infeasible, is a ground. The proxy's faults are none."""
    workloads, lives = _by_key(fleet), lives_of(writes)

    def has_ground(write):
        style = workloads[workload_key(write.key)].style
        states = lives[write.key].states_during(0, write.received)
        answers = {pending.reason for pod in states if (pending := pod.condition("PodResizePending"))}
        return style == "recreated" or (style == "infeasible" and "Infeasible" in answers)

    return [_describe(write) for write in writes if write.action == "eviction" and not has_ground(write)]


def boosts_left(state):
    return [f"{pod.key} is still boosted" for pod in state.pods if pod.is_boosted]


def own_resizes_disowned(writes):
    """Only podfit resizes pods here, so none may ever be marked as resized by someone else."""
    marked = (write for write in writes if write.pod and MANUAL_ANNOTATION in write.pod.metadata.annotations)
    return sorted({f"{write.key} was taken for resized by someone else" for write in marked})


def lost_history(writes):
    """No checkpoint is deleted, and none is overwritten with fewer samples or a later first one."""
    problems = [_describe(write) for write in writes if write.action == "checkpoint-delete"]
    saves = [write for write in writes if write.action == "checkpoint"]
    latest = {}
    for write in sorted(saves, key=lambda write: int(write.checkpoint["metadata"]["resourceVersion"])):
        status = write.checkpoint["status"]
        before = latest.get(write.key, status)
        counts = before["totalSamplesCount"], status["totalSamplesCount"]
        if counts[1] < counts[0] or status["firstSampleStart"] != before["firstSampleStart"]:
            problems.append(f"{_describe(write)} went from {counts[0]} samples to {counts[1]}")
        latest[write.key] = status
    return problems


def checkpoints_behind(fleet, state, moment):
    """Every workload has a checkpoint with a sample from after `moment`."""
    sampled = {
        Key(stored["metadata"]["namespace"], stored["spec"]["vpaObjectName"])
        for stored in state.checkpoints
        if datetime.fromisoformat(stored["status"]["lastSampleStart"]).timestamp() >= moment
    }
    return [f"{key} has no recent sample in a checkpoint" for key in _by_key(fleet) if key not in sampled]


def unconverged(fleet, state):
    """Every workload has its last target in its status, and all of its replicas Ready at that size."""
    vpas, pods, problems = {vpa.key: vpa for vpa in state.vpas}, defaultdict(list), []
    for pod in state.pods:
        pods[workload_key(pod.key)].append(pod)
    for key, workload in _by_key(fleet).items():
        recommended = vpas[key].recommendation_for("app")
        if recommended is None or dict(recommended.target) != workload.target:
            problems.append(f"{key} is recommended {recommended}, not {workload.target}")
        if len(pods[key]) != workload.replicas:
            problems.append(f"{key} has {len(pods[key])} pods, not {workload.replicas}")
        for pod in pods[key]:
            size = pod.spec.containers[0].resources
            is_right = dict(size.requests) == workload.target and size.limits["cpu"] == 2 * workload.cpu
            if not (is_right and pod.is_ready) or _differs_from_spec(pod):
                conditions = [(c.type, c.reason) for c in vpas[key].status.conditions]
                problems.append(f"{pod.key} is not Ready at {workload.target}: {size}, {conditions}")
    return problems


def _by_key(fleet):
    return {Key(workload.namespace, workload.name): workload for workload in fleet}


def _version(pod):
    return int(pod.metadata.resource_version)


def _differs_from_spec(pod):
    container = pod.spec.containers[0]
    return pod.effective_resources(container) != container.resources


def _describe(write):
    return f"{write.action} of {write.key} at {datetime.fromtimestamp(write.received).astimezone():%T.%f}"
