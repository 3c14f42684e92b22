"""What every sizing function returns."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Final

from msgspec import Struct, field

from vpa_core.api.pod import Pod
from vpa_core.state.adjustments import Adjustment as Adjustment
from vpa_core.state.adjustments import read_adjustments


class Reason(StrEnum):
    """Each is a counter label and the reason of an Event, so none may be renamed."""

    RESOURCE_POLICY = "ResourcePolicy"
    LIMIT_CEILING = "LimitCeiling"
    CPU_LIMIT_KEPT = "CPULimitKept"
    CONTAINER_LIMIT = "ContainerLimit"
    LIMIT_RANGE = "LimitRange"
    RESOURCE_QUOTA = "ResourceQuota"
    POD_LEVEL_RESOURCES = "PodLevelResources"
    NODE_CAPACITY = "NodeCapacity"
    NODE_FREE_ROOM = "NodeFreeRoom"
    SIBLING_UNSCHEDULABLE = "SiblingUnschedulable"
    WORKING_SET = "WorkingSet"
    RESTART_AVOIDED = "RestartAvoided"
    QOS_CLASS_KEPT = "QoSClassKept"
    QOS_CLASS_CHANGE = "QoSClassChange"
    MEMORY_LIMIT_IMMUTABLE = "MemoryLimitImmutable"
    UNSUPPORTED_PLATFORM = "UnsupportedPlatform"
    BOOST_TRIMMED = "BoostTrimmed"
    BOOST_SKIPPED = "BoostSkipped"
    MALFORMED_ANNOTATION = "MalformedAnnotation"
    INVALID_RECOMMENDATION = "InvalidRecommendation"
    SIZE_REFUSED = "SizeRefused"

    # Why the desired size is not the recommended one
    OWN_SIZE = "OwnSize"
    LEFT_TO_HPA = "LeftToHPA"
    HPA_AT_MIN = "HPAAtMinReplicas"
    HPA_AT_MAX = "HPAAtMaxReplicas"
    RETARGETED = "HPARetargeted"
    LEARNING = "Learning"
    ENOUGH = "RequestIsEnough"
    SUBMITTED_LIMIT = "SubmittedLimit"
    GUARANTEED = "Guaranteed"
    PEAK_USE = "PeakUse"
    RUNTIME = "Runtime"
    STARTUP = "Startup"
    OOM_KILLED = "OOMKilled"
    SHRINK_UNDONE = "ShrinkUndone"
    UNSCHEDULABLE = "Stranded"
    REPLACEMENT_REFUSED = "ReplacementRefused"
    MANUAL_RESIZE = "ManualResize"
    RESCUED = "Rescued"
    GROWTH_CAP = "GrowthCap"
    SHRINK_GUARD = "ShrinkGuard"
    SHRINKS_PAUSED = "ShrinksPaused"
    SHRINK_QUEUED = "ShrinkQueued"


HPA_REASONS: Final = frozenset({Reason.LEFT_TO_HPA, Reason.HPA_AT_MIN, Reason.HPA_AT_MAX, Reason.RETARGETED})


class Sizing(Struct, frozen=True):
    """A pod at its new size."""

    pod: Pod
    adjustments: tuple[Adjustment, ...] = ()
    """Why the pod is not at its desired size, or was not boosted."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    """To add to the pod; before the resize, if it is running."""
    obstacle: Adjustment | None = None


def was_left_unsized(pod: Pod) -> bool:
    return any(adjustment.reason == Reason.SIZE_REFUSED for adjustment in read_adjustments(pod))
