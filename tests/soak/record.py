"""What a soak leaves to be judged: the API server's audit log and the final state."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace as edited

from vpa_core.api.codec import convert
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod, PodStatus
from vpa_core.kube import kinds

AUDIT_RULES = [
    {
        "level": "RequestResponse",
        "verbs": ["create", "update", "patch", "delete"],
        "resources": [
            {"group": "", "resources": ["pods", "pods/status", "pods/resize", "pods/eviction"]},
            {"group": kinds.CHECKPOINT.group, "resources": [kinds.CHECKPOINT.plural]},
        ],
    },
    {"level": "None"},
]


@dataclass(frozen=True)
class Write:
    """One that the API server accepted. It took effect between `received` and `answered`."""

    received: float
    answered: float
    action: str
    """For a pod: create, patch, delete, status, resize or eviction. Else checkpoint or checkpoint-delete."""
    key: Key
    pod: Pod | None = None
    checkpoint: dict | None = None


@dataclass(frozen=True)
class FinalState:
    pods: list
    vpas: list
    checkpoints: list


@dataclass(frozen=True)
class Record:
    fleet: list
    writes: list
    final: FinalState
    began: float
    healed: float
    settled: float
    faults: Counter
    logs: dict


def read_audit_log(path, after_crashes):
    """`after_crashes` pairs the time of each crash with the pods found afterwards."""
    writes, refused = [], []
    with path.open() as lines:
        for line in lines:
            # A crash can cut a line short, and the next entry then continues it.
            entry = json.loads(line[line.rindex('{"kind":"Event"') :]) if line.endswith("\n") else {}
            code = entry.get("responseStatus", {}).get("code")
            if code in (200, 201):
                writes.append(_write(entry))
            elif code == 409 and entry["objectRef"].get("subresource") == "status":
                refused.append(entry)
    logged = {write.pod.metadata.resource_version for write in writes if write.pod}
    for crashed, pods in after_crashes:
        # The list can come a minute late, and a pod that has been written since says nothing of the crash.
        since = defaultdict(lambda: math.inf)
        for write in writes:
            if write.pod and write.received > crashed:
                since[write.key] = min(since[write.key], int(write.pod.metadata.resource_version))
        for pod in (convert(found, Pod) for found in pods):
            version = pod.metadata.resource_version
            if version not in logged and int(version) < since[pod.key] and pod.is_live:
                writes.append(Write(crashed, crashed, "status", pod.key, pod))
        writes += _statuses_overwritten_since(crashed, writes)
        writes += _statuses_sent_again(crashed, writes, refused)
    return sorted(writes, key=lambda write: write.answered)


def _statuses_overwritten_since(crashed, writes):
    """The list after a crash can come too late. A patch or a resize still shows the status that it found."""
    latest, lost = {}, []
    for write in sorted((w for w in writes if w.pod), key=lambda w: int(w.pod.metadata.resource_version)):
        before, latest[write.key] = latest.get(write.key), write
        spans_crash = before and before.received < crashed < write.received
        if spans_crash and write.action in ("patch", "resize") and write.pod.status != before.pod.status:
            version = str(int(write.pod.metadata.resource_version) - 1)
            metadata = edited(before.pod.metadata, resource_version=version)
            pod = edited(before.pod, metadata=metadata, status=write.pod.status)
            lost.append(Write(crashed, crashed, "status", write.key, pod))
    return lost


def _statuses_sent_again(crashed, writes, refused):
    """A kubelet repeats a write that got no answer. If no logged write explains its conflict, it landed."""
    lost = []
    for entry in refused:
        attempt, sent = _write(entry), entry.get("requestObject", {})
        known = [w for w in writes if w.pod and w.key == attempt.key and w.received <= attempt.answered]
        before = max(known, key=lambda write: int(write.pod.metadata.resource_version), default=None)
        version = sent.get("metadata", {}).get("resourceVersion")
        is_across = before and before.received < crashed < attempt.received
        if is_across and before.pod.metadata.resource_version == version:
            metadata = edited(before.pod.metadata, resource_version=str(int(version) + 1))
            pod = edited(before.pod, metadata=metadata, status=convert(sent["status"], PodStatus))
            lost.append(Write(crashed, crashed, "status", attempt.key, pod))
    return lost


def _write(entry):
    times = [_seconds(entry[field]) for field in ("requestReceivedTimestamp", "stageTimestamp")]
    subject, answer = entry["objectRef"], entry.get("responseObject", {})
    key = Key(subject["namespace"], subject.get("name", ""))
    if subject["resource"] == kinds.CHECKPOINT.plural:
        action = "checkpoint-delete" if entry["verb"] == "delete" else "checkpoint"
        return Write(*times, action, key, checkpoint=answer)
    pod = convert(answer, Pod) if answer.get("kind") == "Pod" else None
    return Write(*times, subject.get("subresource", entry["verb"]), pod.key if pod else key, pod)


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
