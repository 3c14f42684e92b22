"""What a plan has to tell the VPA's owner, as conditions."""

from collections.abc import Iterable, Iterator
from typing import Final

from updater.plan.actions import Plan, Wait
from updater.plan.observed.pressure import rounded
from updater.plan.reasons import BRAKES, Reason
from updater.plan.rescue import Shortage, describe_shortage
from updater.plan.snapshot import Snapshot
from vpa_core.api.duration import format_duration
from vpa_core.api.meta import Condition, api_time, unix_time
from vpa_core.api.quantity import describe_amount
from vpa_core.api.vpa import UpdateMode
from vpa_core.sizing.hpa import hpa_conflicts
from vpa_core.sizing.result import Adjustment
from vpa_core.sizing.result import Reason as SizingReason
from vpa_core.state.adjustments import ADJUSTMENTS_ANNOTATION, read_adjustments
from vpa_core.state.overrides import Override
from vpa_core.state.records import unreadable_records
from vpa_core.state.retarget import read_mark

UPDATE_HELD: Final = "UpdateHeld"
SIZE_TRIMMED: Final = "SizeTrimmed"
SIZE_HELD: Final = "SizeHeld"
HPA_CONFLICT: Final = "HPAConflict"
RECORD_UNREADABLE: Final = "RecordUnreadable"
MEMORY_LEAK: Final = "MemoryLeak"
RESCUE_BLOCKED: Final = "RescueBlocked"
PAUSED: Final = "Paused"
CONDITION_TYPES: Final = (
    PAUSED,
    MEMORY_LEAK,
    RESCUE_BLOCKED,
    UPDATE_HELD,
    SIZE_TRIMMED,
    SIZE_HELD,
    HPA_CONFLICT,
    RECORD_UNREADABLE,
)

_LONGEST_MESSAGE = 1000


def conditions_of(snapshot: Snapshot, plan: Plan) -> list[Condition]:
    """One for each type and reason. The first of each type is the one that the VPA's status shows."""
    distinct: dict[tuple[str, str], Condition] = {}
    for kind, reason, message in _conditions(snapshot, plan):
        distinct.setdefault((kind, reason), Condition(kind, "True", reason, message))
    return list(distinct.values())


def _conditions(snapshot: Snapshot, plan: Plan) -> Iterator[tuple[str, str, str]]:
    yield from _brakes(plan)
    for step in plan.steps:
        if isinstance(step, Wait) and step.is_blocked and step.reason is not Reason.TRIMMED:
            yield UPDATE_HELD, step.reason, f"Pod {step.pod.metadata.name} is not updated: {step.message}"
        for adjustment in step.adjustments:
            yield SIZE_TRIMMED, adjustment.reason, adjustment.message
    yield from _shortages(plan.shortages)
    for adjustment in _adjustments_at_creation(snapshot):
        yield SIZE_TRIMMED, adjustment.reason, adjustment.message
    by_cause: dict[tuple[Reason, str], list[str]] = {}
    for override in sorted(plan.overrides, key=lambda o: (o.is_refused, o.bound != "floor", -o.until)):
        by_cause.setdefault(_cause_of(override), []).append(_describe(override))
    for (reason, why), sizes in by_cause.items():
        yield SIZE_HELD, reason, f"{why}: {', '.join(sizes)}"
    if conflicts := hpa_conflicts(snapshot.vpa, snapshot.sizing_context.hpas):
        yield HPA_CONFLICT, HPA_CONFLICT, " ".join(conflict.message for conflict in conflicts)
    if (mark := read_mark(snapshot.vpa)) and mark.message:
        yield HPA_CONFLICT, f"Retarget{mark.state.title()}", mark.message
    for metadata in (snapshot.vpa.metadata, *(pod.metadata for pod in snapshot.pods)):
        for annotation in unreadable_records(metadata):
            yield RECORD_UNREADABLE, RECORD_UNREADABLE, f"Ignoring annotation {annotation} of {metadata.name}"


def _brakes(plan: Plan) -> Iterator[tuple[str, str, str]]:
    found = [(Reason.PAUSED, str(plan.pause))] if plan.pause else []
    for reason, message in found or ((s.reason, s.message) for s in plan.steps if s.reason in BRAKES):
        yield PAUSED, reason, message[:1].upper() + message[1:]


def _shortages(shortages: Iterable[Shortage]) -> Iterator[tuple[str, str, str]]:
    for shortage in sorted(shortages, key=lambda s: (s.pressure.seconds_left, s.pod.metadata.name)):
        what = f"In pod {shortage.pod.metadata.name}, {describe_shortage(shortage)}"
        if shortage.is_leak:
            minutes = rounded(shortage.pressure.seconds_left / 60)
            left = f"in about {format_duration(minutes // 1 * 60)}" if minutes >= 1 else "within a minute"
            why = f"The limit is not raised, because {shortage.cap.why}"
            yield (
                MEMORY_LEAK,
                MEMORY_LEAK,
                f"{what}, which looks like a leak. {why}. It will be killed {left}",
            )
        elif shortage.obstacle:
            message = f"{what}. The limit is not raised, because {shortage.obstacle}"
            yield RESCUE_BLOCKED, shortage.pressure.reason, message


def _adjustments_at_creation(snapshot: Snapshot) -> list[Adjustment]:
    """What the webhook withheld from the newest pod, where no plan for a running pod would show it."""
    if not any(ADJUSTMENTS_ANNOTATION in pod.metadata.annotations for pod in snapshot.pods):
        return []
    newest = max(snapshot.pods, key=lambda pod: unix_time(pod.metadata.creation_timestamp))
    adjustments, vpa = read_adjustments(newest), snapshot.vpa
    of_boost = (SizingReason.BOOST_TRIMMED, SizingReason.BOOST_SKIPPED)
    # Anyone who may create a pod can write this annotation, so only known reasons become labels.
    shown = {*(of_boost if vpa.has_boost else ())}
    if vpa.mode is UpdateMode.INITIAL:
        shown |= set(SizingReason).difference(of_boost)
    return [
        Adjustment(adjustment.reason, adjustment.message[:_LONGEST_MESSAGE])
        for adjustment in adjustments
        if adjustment.reason in shown
    ]


def _cause_of(override: Override) -> tuple[Reason, str]:
    if override.is_refused:
        why = "An evicted pod was not replaced, so for a day the size that it had is kept"
        return Reason.REPLACEMENT_REFUSED, why
    if override.bound == "ceiling":
        why = "A larger pod found no node, so until the target or the nodes change these are the most"
        return Reason.UNSCHEDULABLE, why
    lasting = f"until {api_time(override.until):%Y-%m-%d %H:%M} UTC" if override.until else "for a day"
    return Reason.SHRINK_UNDONE, f"A smaller size did harm, so {lasting} these are the least"


def _describe(override: Override) -> str:
    amounts = (
        f"{resource} {describe_amount(resource, amount)}" for resource, amount in override.requests.items()
    )
    return f"{override.container} {' '.join(amounts)}"
