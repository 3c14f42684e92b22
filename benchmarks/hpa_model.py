"""The HPA controller's arithmetic for one resource metric. An integration test holds it to the real one."""

import math
from collections import deque
from dataclasses import dataclass, field

SYNC_SECONDS = 15


@dataclass(slots=True)
class HpaModel:
    """With the defaults of `behavior`, and pods that are all Ready and measured."""

    min_replicas: int
    max_replicas: int
    utilization: int
    average_value: int = 0
    """If set, it is the target."""
    stabilization_seconds: float = 300
    tolerance: float = 0.1
    _answers: deque[tuple[float, int]] = field(default_factory=deque)
    """Each is later and lower than the one before."""

    def ratio(self, replicas: int, usage: int, requests: int) -> float:
        """`usage` and `requests` are totals."""
        if self.average_value:
            return usage // replicas / self.average_value
        return 100 * usage // requests / self.utilization

    def is_at_rest(self, replicas: int) -> bool:
        """Whether the latest answer asks for no change, so that repeating it changes nothing."""
        return min(max(self._answers[-1][1], self.min_replicas), self.max_replicas) == replicas

    def sync(self, replicas: int, usage: int, requests: int, now: float) -> int:
        """The new number of replicas."""
        ratio = self.ratio(replicas, usage, requests)
        is_close = 1 - self.tolerance <= ratio <= 1 + self.tolerance
        wanted, answers = replicas if is_close else math.ceil(ratio * replicas), self._answers
        while answers and answers[-1][1] <= wanted:
            answers.pop()
        answers.append((now, wanted))
        while answers[0][0] < now - self.stabilization_seconds:
            answers.popleft()
        return max(min(answers[0][1], max(2 * replicas, replicas + 4), self.max_replicas), self.min_replicas)
