"""What came of the last eviction. Further evictions have to earn their turn by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from msgspec.structs import replace

from updater.plan.observed.oom import recent_kills
from updater.plan.policy import Policy
from updater.plan.sizes import changes
from updater.plan.snapshot import Snapshot
from vpa_core.api.meta import unix_time
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MEMORY
from vpa_core.sizing.originals import as_running, as_submitted
from vpa_core.sizing.result import was_left_unsized
from vpa_core.state.originals import is_sized_already, read_originals
from vpa_core.state.records import LastEviction, last_eviction, last_resize
from vpa_core.state.sizes import Sizes

_UID_PREFIX = 8
_CREATION_SECONDS = 60.0
_LONGEST_PAUSE = 86400.0
_PROOF_SECONDS = 3600.0


class Outcome(Enum):
    UNKNOWN = auto()
    """No recent eviction: the next one goes alone."""
    AWAITED = auto()
    MISSING = auto()
    """The pod has gone, and its owner wants another but has made none at the new size."""
    UNCHANGED = auto()
    STARTING = auto()
    """It came back smaller and is not Ready yet."""
    HARMED = auto()
    """It came back smaller, and was OOM-killed or never turned Ready."""
    CHANGED = auto()


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome = Outcome.UNKNOWN
    until: float | None = None
    """When the outcome lapses, if nothing else happens."""
    record: LastEviction | None = None
    """With what has been learned since it was stored."""
    replacement: Pod | None = None
    strikes: int = 0


def judge_last_eviction(snapshot: Snapshot, policy: Policy, now: float) -> Verdict:
    record = last_eviction(snapshot.vpa)
    if record is None:
        return Verdict()
    evicted = next((pod for pod in snapshot.pods if pod.metadata.uid == record.pod), None)
    if evicted and evicted.is_live:
        return Verdict(strikes=record.strikes)
    newcomers = [pod for pod in snapshot.pods if pod.is_live and _is_newer(pod, record)]
    if record.is_confirmed:
        return _judge_aftermath(record, newcomers, policy, now)
    if not newcomers:
        return _judge_absence(record, evicted, snapshot, now)
    # A pod that was resized in place differs from its unsized replacement, and that is no success.
    futile = [sizes.requests() for sizes in (record.sizes, record.unsized) if sizes]
    # A boosted pod has been through the webhook, and has yet to show its lasting size.
    changed = [p for p in newcomers if record.same_size_helps or p.is_boosted or _born_with(p) not in futile]
    if not changed and any(map(was_left_unsized, newcomers)) and now < record.at + _PROOF_SECONDS:
        return Verdict(Outcome.MISSING, record.at + _PROOF_SECONDS, record, strikes=record.strikes)
    if not changed:
        return _judge_futility(record, min(newcomers, key=_created), snapshot, policy, now)
    return _judge_change(record, min(changed, key=_created), policy, now)


def record_eviction(
    pod: Pod, replacement: Pod, pods: Sequence[Pod], verdict: Verdict, now: float, *, same_size_helps: bool
) -> LastEviction:
    newest = max(_created(peer) for peer in pods)
    unsized = Sizes.of(as_submitted(pod))
    return LastEviction(
        at=int(now),
        pod=pod.metadata.uid,
        sizes=Sizes.of(as_running(pod)),
        newest=newest,
        peers=tuple(peer.metadata.uid[:_UID_PREFIX] for peer in pods if _created(peer) == newest),
        strikes=verdict.strikes,
        same_size_helps=same_size_helps,
        unsized=None if unsized.requests() == Sizes.of(replacement).requests() else unsized,
        webhook_sees_pods=any(map(has_met_the_webhook, pods)),
    )


def has_met_the_webhook(pod: Pod) -> bool:
    originals = read_originals(pod)
    return bool(originals and originals.given)


def _judge_absence(record: LastEviction, evicted: Pod | None, snapshot: Snapshot, now: float) -> Verdict:
    """A StatefulSet or a DaemonSet makes the new pod only once the old one has gone."""
    undecided = Verdict(strikes=record.strikes)
    if evicted:
        due = max(record.at, unix_time(evicted.metadata.deletion_timestamp)) + _CREATION_SECONDS
        return Verdict(Outcome.AWAITED, due, record, strikes=record.strikes) if now < due else undecided
    live = [pod for pod in snapshot.pods if pod.is_live]
    lapses = (record.gone_at or record.at) + _PROOF_SECONDS
    if now >= lapses or any(map(_holds_up_its_successors, live)):
        return undecided
    # However long the pod took to end, its owner's time to answer starts only now.
    record = replace(record, gone_at=record.gone_at or int(now))
    if now < (due := record.gone_at + _CREATION_SECONDS):
        return Verdict(Outcome.AWAITED, due, record, strikes=record.strikes)
    if len(live) < (snapshot.wanted or 0):
        return Verdict(Outcome.MISSING, lapses, record, strikes=record.strikes)
    return undecided


def _holds_up_its_successors(pod: Pod) -> bool:
    """By default a StatefulSet makes no pod while an earlier one is unready, whatever its size."""
    owner = pod.metadata.controller
    return owner is not None and owner.kind == "StatefulSet" and not pod.is_ready


def _judge_futility(
    record: LastEviction, replacement: Pod, snapshot: Snapshot, policy: Policy, now: float
) -> Verdict:
    """An outage of the webhook that has since ended explains it, and then there is no need to wait."""
    resume_at = record.at + min(policy.eviction_pause * 2 ** min(record.strikes, 10), _LONGEST_PAUSE)
    # Two causes pass unseen: an outage between two probes, and a target that moved back for a moment.
    is_chance = (
        is_sized_already(replacement) if has_met_the_webhook(replacement) else record.webhook_sees_pods
    )
    is_excused = snapshot.webhook.last_failure >= record.at or (is_chance and not record.strikes)
    if now < resume_at and not is_excused:
        return Verdict(Outcome.UNCHANGED, resume_at, record, replacement, strikes=record.strikes + 1)
    return Verdict(strikes=record.strikes + 1)


def _judge_change(record: LastEviction, replacement: Pod, policy: Policy, now: float) -> Verdict:
    is_smaller = any(change.is_shrink for change in changes(record.sizes, Sizes.of(replacement)))
    if replacement.is_ready or not is_smaller or now >= record.at + _PROOF_SECONDS:
        return _judge_aftermath(record, [replacement], policy, now)
    deadline = _created(replacement) + policy.shrink_watch
    if _was_killed_for_it(record, replacement, now) or (now >= deadline and replacement.spec.node_name):
        return Verdict(Outcome.HARMED, None, record, replacement)
    return Verdict(Outcome.STARTING, deadline if now < deadline else None, record, replacement)


def _judge_aftermath(record: LastEviction, newcomers: Sequence[Pod], policy: Policy, now: float) -> Verdict:
    for pod in newcomers:
        if now < record.at + policy.shrink_watch and _was_killed_for_it(record, pod, now):
            return Verdict(Outcome.HARMED, None, record, pod)
    return Verdict(Outcome.CHANGED, None, record) if now < record.at + _PROOF_SECONDS else Verdict()


def _was_killed_for_it(record: LastEviction, replacement: Pod, now: float) -> bool:
    killed = recent_kills(replacement, now)
    return any(
        change.is_shrink and change.resource == MEMORY and change.container in killed
        for change in changes(record.sizes, Sizes.of(replacement))
    )


def _born_with(pod: Pod) -> dict[str, dict[str, int]]:
    resized = last_resize(pod)
    return (resized.before if resized else Sizes.of(pod)).requests()


def _created(pod: Pod) -> int:
    return int(unix_time(pod.metadata.creation_timestamp))


def _is_newer(pod: Pod, record: LastEviction) -> bool:
    """By the API server's clock alone, which may differ from ours."""
    if _created(pod) == record.newest:
        return pod.metadata.uid[:_UID_PREFIX] not in record.peers
    return _created(pod) > record.newest
