"""Drives the adaptive algorithm with made-up load and a made-up clock."""

from recommender.estimators.adaptive import scheduler
from recommender.estimators.adaptive.state import state_of
from recommender.estimators.percentile import recommend
from recommender.history.aggregate import History
from recommender.history.tuning import MIB, Rules
from vpa_core.api.quantity import CPU, RESOURCES

MIDNIGHT = 1767225600
MINUTE = 60
HOUR = 3600
DAY = 86400


class Workload:
    """Times are seconds from MIDNIGHT. A load is a number, a list by replica, or a function of the time."""

    def __init__(self, containers=("app",), *, budget=24, step=300, resources=RESOURCES, **rules):
        self.rules = {name: Rules(**rules) for name in containers}
        self.histories = {name: History(self.rules[name].tuning) for name in containers}
        self.budget, self.step, self.resources = budget, step, resources
        self.time = 0
        self.resized_at = []
        self.targets = {}
        """The first container's CPU target while each sample was taken."""

    @property
    def now(self):
        return MIDNIGHT + self.time

    def run(self, seconds, cpu=None, memory=500 * MIB, **cpu_by_container):
        """With no CPU load, no samples arrive."""
        for _ in range(round(seconds / self.step)):
            if scheduler.schedule(self.histories, self.rules, self.resources, self.budget, self.now):
                self.resized_at.append(self.time)
            state = state_of(next(iter(self.histories.values())))
            self.targets[self.time] = state.held[CPU].amount if state and CPU in state.held else 0
            for name in self.histories:
                if (load := cpu_by_container.get(name, cpu)) is not None:
                    self._sample(name, self._replicas(load), self._replicas(memory))
            self.time += self.step
        return self

    def classic(self):
        return recommend(self.histories, self.rules)

    def published(self):
        return scheduler.overlay(self.classic(), self.histories, self.rules, self.resources)

    def target(self, resource=CPU, container="app"):
        return self.published()[container][resource].target

    def _replicas(self, load):
        load = load(self.time) if callable(load) else load
        return [round(amount) for amount in (load if isinstance(load, list) else [load])]

    def _sample(self, name, cpu, memory):
        history = self.histories[name]
        state = state_of(history) or scheduler.start(history, self.now)
        for replica, millicores in enumerate(cpu):
            history.add_cpu(f"pod-{replica}", self.now, millicores, max(self.step // 60, 1))
        for replica, used in enumerate(memory):
            history.add_memory(f"pod-{replica}", self.now, used, self.rules[name].tuning)
        state.observe(self.now, cpu, memory)


def office_hours(time):
    return 2000 if 9 * HOUR <= time % DAY < 11 * HOUR else 200
