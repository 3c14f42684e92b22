"""Hands each plan and each result to the conditions, the log, Events and metrics. It decides nothing."""

from dataclasses import dataclass

from updater.controller.result import Result, Workload
from updater.plan.actions import Plan, Wait
from updater.plan.reasons import Reason
from updater.status.conditions import ConditionWriter
from updater.status.events import Events, log_condition, log_result
from updater.status.metrics import Metrics
from updater.status.repeats import Repeats
from updater.status.states import state_of
from updater.status.upstream_metrics import UpstreamMetrics
from vpa_core.api.meta import Condition, Key


@dataclass(frozen=True, kw_only=True)
class Reporter:
    conditions: ConditionWriter | None
    """None if no status is to be written."""
    events: Events
    metrics: Metrics
    upstream_metrics: UpstreamMetrics
    repeats: Repeats

    def report_result(self, result: Result) -> None:
        log_result(result)
        self.events.record_result(result)
        self.metrics.count_result(result)
        self.upstream_metrics.count_result(result)

    def report_plan(self, workload: Workload, plan: Plan, conditions: list[Condition]) -> None:
        vpa, states = workload.vpa, tuple(map(state_of, plan.steps))
        self.metrics.observe_plan(vpa, plan, states, conditions)
        self.upstream_metrics.observe_plan(workload, plan, states)
        if self.conditions:
            self.conditions.show(vpa, conditions)
        for condition in conditions:
            self.events.record_condition(vpa, condition)
            if self.repeats.is_due(vpa.metadata.uid, condition.type, condition.reason):
                log_condition(vpa, condition)
                self.metrics.count_intervention(vpa, condition.reason)
        for step in plan.steps:
            if step.reason is Reason.INFEASIBLE and isinstance(step, Wait):
                self.events.record_infeasible_skip(step)
                if self.repeats.is_due(step.pod.metadata.uid, step.message):
                    self.upstream_metrics.count_infeasible_skip(workload)

    def forget(self, vpa: Key) -> None:
        self.metrics.forget(vpa)
        self.upstream_metrics.forget(vpa)
