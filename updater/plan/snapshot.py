"""Everything that a decision about one VPA may depend on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from updater.plan.reasons import Reason
from vpa_core.api.meta import Ref
from vpa_core.api.neighbours import Hpa, Pdb, PodGroup
from vpa_core.api.pod import Pod
from vpa_core.api.signals import PodSignals
from vpa_core.api.sizing_context import SizingContext
from vpa_core.api.vpa import Vpa
from vpa_core.policy.pause import Pause


@dataclass(frozen=True, slots=True)
class Webhook:
    problem: str = ""
    """Why its Lease shows that it is not running."""
    is_reached: bool | None = True
    """Whether the API server got an answer from it just now. None: nobody has asked."""
    last_failure: float = 0.0


@dataclass(frozen=True, slots=True)
class Backoff:
    """A request about a pod failed, or is still under way, and the pod is to be left alone for a while."""

    reason: Reason
    message: str
    until: float | None
    """None while the request is under way."""
    may_be_disrupted: bool = False


@dataclass(frozen=True, slots=True)
class GuardAnswer:
    """What a VPA's shrink guard last gave."""

    is_healthy: bool | None
    """None if it could not be evaluated."""
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A pod of any workload that is under an in-place VPA."""

    pod: Pod
    vpa: Vpa
    has_unseen_write: bool = False
    """It may have taken its turn already, though the node's room does not show that yet."""
    hpas: Sequence[Hpa] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    vpa: Vpa
    pods: Sequence[Pod]
    """Those that this VPA controls, terminating ones included, as our own latest writes left them."""
    sizing_context: SizingContext = field(default_factory=SizingContext)
    wanted: int | None = None
    """How many pods the VPA's target wants, if it says."""
    replicas: Mapping[Ref | None, int] = field(default_factory=dict)
    """What each direct owner wants, where it says."""
    pdbs: Sequence[Pdb] = ()
    pod_groups: Mapping[str, PodGroup] = field(default_factory=dict)
    webhook: Webhook = Webhook()
    working_sets: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By pod name, then container. A pod is missing until its usage has been asked for."""
    signals: Callable[[Pod], PodSignals] = lambda _: {}
    guard: GuardAnswer | None = None
    """None if the VPA has no shrink guard, or if that has yet to be asked."""
    unsaved_shrink_pause: Pause | None = None
    backoffs: Mapping[str, Backoff] = field(default_factory=dict)
    """By UID, as are the next."""
    queued_since: Mapping[str, float] = field(default_factory=dict)
    """When a pod first had to queue for its node's room."""
    neighbours: Callable[[str], Sequence[Neighbour]] = lambda _: ()
    """By node. A function, because few decisions need it."""
