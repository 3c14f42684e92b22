"""Which CPU samples were taken under a startup boost. They would raise the base of the next boost."""

from typing import Final

from recommender.sources.usage import Sample
from vpa_core.api.annotations import BOOST_PREFIX
from vpa_core.api.meta import Key
from vpa_core.api.pod import Pod

# The kubelet applies an unboost a moment after it is written.
_UNBOOST_LAG: Final = 2.0
_LONGEST_WINDOW: Final = 900.0


class Boosts:
    def __init__(self) -> None:
        self._ended_at: dict[tuple[Key, str], float] = {}

    def record_update(self, old: Pod, new: Pod, now: float) -> None:
        for annotation in old.metadata.annotations:
            if annotation.startswith(BOOST_PREFIX) and annotation not in new.metadata.annotations:
                self._ended_at[new.key, annotation.removeprefix(BOOST_PREFIX)] = now + _UNBOOST_LAG

    def overlap(self, pod: Pod, sample: Sample) -> bool:
        if BOOST_PREFIX + sample.container in pod.metadata.annotations:
            return True
        if not self._ended_at:
            return False
        return sample.time - sample.window < self._ended_at.get((pod.key, sample.container), 0.0)

    def forget_old(self, now: float) -> None:
        self._ended_at = {key: at for key, at in self._ended_at.items() if at > now - _LONGEST_WINDOW}
