"""Notices that sized pods are not being created, as when an admission policy refuses their size.

No API tells the webhook that a pod was refused after it. But the owner asks again, and no pod appears.
"""

from dataclasses import dataclass

from vpa_core.api.meta import Ref
from vpa_core.api.pod import Pod
from vpa_core.sizing.result import was_left_unsized

# One attempt can fail for any reason. An owner whose pods are refused tries again at once, and then ever
# more slowly, up to 1,000 s apart.
_TURN_SECONDS, _FEWEST_ATTEMPTS, _FORGOTTEN_SECONDS = 10.0, 4, 1200.0
_UNSIZED_SECONDS = 600.0
_MOST_OWNERS = 10_000

_Owner = tuple[str, Ref | None]


@dataclass(slots=True)
class _Attempts:
    turn_ends: float
    count: int = 0
    is_unsized: bool = False
    unsized_created: int = 0
    """The first may be chance: whatever refused every pod can have ended in its turn."""

    @property
    def is_proven(self) -> bool:
        return self.unsized_created >= 2


class Refusals:
    """Takes turns between sized and unsized pods until one is created, since either may be refused."""

    def __init__(self) -> None:
        self._attempts: dict[_Owner, _Attempts] = {}

    def leaves_unsized(self, pod: Pod, now: float) -> bool:
        """Call for each attempt to create a pod whose size would be changed."""
        owner = _owner(pod)
        attempts = self._attempts.get(owner)
        if attempts is None or now >= attempts.turn_ends + (0 if attempts.is_proven else _FORGOTTEN_SECONDS):
            attempts = self._attempts[owner] = _Attempts(now + _TURN_SECONDS)
            if len(self._attempts) > _MOST_OWNERS:
                del self._attempts[next(iter(self._attempts))]
        elif now >= attempts.turn_ends and attempts.count >= _FEWEST_ATTEMPTS:
            attempts.is_unsized, attempts.turn_ends = not attempts.is_unsized, now + _TURN_SECONDS
        attempts.count += 1
        return attempts.is_unsized

    def record_created(self, pod: Pod, now: float) -> None:
        attempts = self._attempts.get(_owner(pod))
        if attempts is None or attempts.is_proven:
            return
        if not was_left_unsized(pod):
            del self._attempts[_owner(pod)]
        elif attempts.is_unsized:
            attempts.unsized_created += 1
            attempts.is_unsized, attempts.count = attempts.is_proven, 0
            attempts.turn_ends = now + (_UNSIZED_SECONDS if attempts.is_proven else _TURN_SECONDS)


def _owner(pod: Pod) -> _Owner:
    return pod.metadata.namespace, pod.metadata.controller
