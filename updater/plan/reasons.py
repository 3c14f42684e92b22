"""The reason for each step. The same word appears in logs, Events, conditions and metric labels."""

from enum import StrEnum


class Reason(StrEnum):
    # Why a pod is changed
    OUT_OF_RANGE = "OutOfRange"
    DRIFT = "Drift"
    TARGET_MOVED = "Adaptive"  # a target that the recommender wants followed exactly
    OOM_KILLED = "OOMKilled"
    SHRINK_UNDONE = "ShrinkUndone"
    UNSCHEDULABLE = "Stranded"
    LIMIT_TOO_LOW = "LimitTooLow"
    LIMIT_TOO_HIGH = "LimitTooHigh"
    MANUAL_RESIZE = "ManualResize"
    MEMORY_GROWING = "MemoryGrowing"
    MEMORY_STALLED = "MemoryStalled"
    CPU_STARVED = "CPUStarved"
    RESCUE_OVER = "RescueOver"
    EARNED_SHRINK = "EarnedShrink"
    REBOOST = "BoostAfterRestart"

    # Why a boost ends
    BOOST_OVER = "BoostOver"
    NEVER_READY = "NeverReady"
    BOOST_UNSCHEDULABLE = "BoostUnschedulable"

    # Why a resize in place failed
    INFEASIBLE = "InPlaceUpdateInfeasible"
    DEFERRED_TIMEOUT = "InPlaceUpdateDeferredTimeout"
    STUCK = "InPlaceUpdateStuck"
    ERROR = "InPlaceUpdateError"
    MEMORY_IN_USE = "InPlaceUpdateMemoryInUse"
    QOS_CHANGE = "InPlaceUpdateQoSChange"
    UNSUPPORTED = "InPlaceUpdateUnsupported"
    REFUSED = "InPlaceUpdateRefused"
    NO_ROOM_BESIDE_HPA = "NoRoomBesideHPA"
    INEFFECTIVE = "InPlaceUpdateIneffective"

    # Waits that are part of normal work
    SETTLED = "Settled"
    LEARNING = "Learning"
    CRASH_LOOPING = "CrashLooping"
    NO_RECOMMENDATION = "NoRecommendation"
    NOT_UPDATED_IN_MODE = "NotUpdatedInThisMode"
    STARTING = "Starting"
    BOOSTED = "Boosted"
    RESIZING = "Resizing"
    DEFERRED = "Deferred"
    PREEMPTING = "Preempting"
    AWAITING_OOM_BUMP = "AwaitingOOMBump"
    AWAITING_REPLACEMENT = "AwaitingReplacement"
    SIBLINGS_SETTLING = "SiblingsSettling"
    CANARY = "ShrinkOnTrial"
    EARNING = "EarningShrink"
    NODE_CONTENDED = "NodeContended"
    RETRYING = "Retrying"
    CHECKING_USAGE = "CheckingUsage"
    CHECKING_WEBHOOK = "CheckingWebhook"
    PAUSED = "Paused"
    SHRINKS_PAUSED = "ShrinksPaused"
    SHRINK_QUEUED = "ShrinkQueued"

    # Waits that block a pod until someone or something changes
    TRIMMED = "Trimmed"
    MIN_REPLICAS = "BelowMinReplicas"
    SIBLINGS_UNAVAILABLE = "SiblingsUnavailable"
    PDB = "BlockedByPDB"
    PROTECTED = "DoNotDisrupt"
    EVICTION_REQUIREMENTS = "EvictionRequirementsNotMet"
    OUTSIDE_WINDOW = "OutsideDisruptionWindow"
    GANG = "GangMember"
    NO_GAIN = "EvictionWithoutGain"
    REPLACEMENT_REFUSED = "ReplacementRefused"
    REPLACEMENT_UNCHANGED = "ReplacementUnchanged"
    REPLACEMENT_UNSCHEDULABLE = "ReplacementUnschedulable"
    REPLACEMENT_PREEMPTS = "ReplacementWouldPreempt"
    WEBHOOK_DOWN = "WebhookUnavailable"
    REQUEST_DENIED = "RequestDenied"
    SHRINK_GUARD = "ShrinkGuard"


RESCUES = frozenset({Reason.MEMORY_GROWING, Reason.MEMORY_STALLED, Reason.CPU_STARVED})

NEVER_EVICT = RESCUES | {Reason.RESCUE_OVER, Reason.EARNED_SHRINK, Reason.LIMIT_TOO_HIGH}
"""If such a resize fails, it is taken back."""

BRAKES = frozenset({Reason.PAUSED, Reason.SHRINKS_PAUSED, Reason.SHRINK_QUEUED})

AT_REST = frozenset(
    {
        *BRAKES,
        Reason.SETTLED,
        Reason.LEARNING,
        Reason.EARNING,
        Reason.TRIMMED,
        Reason.NO_RECOMMENDATION,
        Reason.NOT_UPDATED_IN_MODE,
    }
)
"""There is nothing to do for the pod."""

ROUTINE_WAITS = frozenset(
    {
        *BRAKES,
        Reason.SETTLED,
        Reason.LEARNING,
        Reason.CRASH_LOOPING,
        Reason.NO_RECOMMENDATION,
        Reason.NOT_UPDATED_IN_MODE,
        Reason.STARTING,
        Reason.BOOSTED,
        Reason.RESIZING,
        Reason.DEFERRED,
        Reason.PREEMPTING,
        Reason.AWAITING_OOM_BUMP,
        Reason.AWAITING_REPLACEMENT,
        Reason.SIBLINGS_SETTLING,
        Reason.CANARY,
        Reason.EARNING,
        Reason.NODE_CONTENDED,
        Reason.RETRYING,
        Reason.CHECKING_USAGE,
        Reason.CHECKING_WEBHOOK,
    }
)
