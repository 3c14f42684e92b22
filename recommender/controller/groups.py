"""Keeps a history for each group of pods where `podfit/scope` asks for it, and publishes their sizes."""

import asyncio
import contextlib
from collections.abc import Iterable
from itertools import chain
from typing import Final

from recommender.controller.registry import Planned, VpaState
from recommender.estimators.pod_sizes import plan_pod_sizes
from recommender.estimators.protocol import Recommendation, Workload
from recommender.history.aggregate import History
from recommender.history.groups import Group, Groups
from recommender.history.tuning import MAX_AMOUNT, Tuning
from vpa_core.api.meta import Condition, find_condition
from vpa_core.api.node import Node
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.informer import Informer
from vpa_core.policy.fields import POD_SCOPE, SCOPE, WORKLOAD_SCOPE
from vpa_core.policy.resolve import resolve
from vpa_core.sizing.groups import follows_nodes, group_key, group_of, kind_key, node_name_of
from vpa_core.state.pod_sizes import POD_SIZES, last_pod_sizes

_NODES_SECONDS: Final = 30
# A change rewrites all sizes, and of thousands some always change. So 5,000 are planned every fifth round.
_PLANNED_A_ROUND: Final = 1000


class Grouper:
    """Finds the group of a pod. Nodes are watched only from when a VPA first needs them."""

    def __init__(self, client: KubeClient, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._wants_nodes = asyncio.Event()
        without = f"{SCOPE.annotation} can name no label, and a pod on a new node has no peers"
        informer = Informer(client.urgent(), kinds.NODE, Node, cluster.nodes, without=without)
        self._informer = None if cluster.watches_nodes else informer

    async def run(self) -> None:
        if self._informer:
            await self._wants_nodes.wait()
            await self._informer.run()

    async def prepare(self, vpas: Iterable[Vpa]) -> None:
        """Waits for nodes if a VPA names a label: an OOM kill counted before that would miss its group."""
        if self._informer and any(resolve(vpa).scope not in (WORKLOAD_SCOPE, POD_SCOPE) for vpa in vpas):
            self._wants_nodes.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._informer.synced.wait(), _NODES_SECONDS)

    def _group(self, history: History, scope: str, pod: Pod, time: float, tuning: Tuning) -> Group | None:
        if history.groups is None or history.groups.scope != scope:
            history.groups = Groups(scope)
        name = group_of(pod, scope, None if scope == POD_SCOPE else self._node_of(pod))
        group = history.groups.get(group_key(name), time, tuning) if name else None
        if group and not group.kind and follows_nodes(pod, scope) and (node := self._node_of(pod)):
            group.kind = kind_key(node)
        return group

    def add_sample(
        self,
        history: History,
        scope: str,
        pod: Pod,
        time: float,
        cpu: int | None,
        memory: int | None,
        tuning: Tuning,
    ) -> None:
        if group := self._group(history, scope, pod, time, tuning):
            group.add(time, cpu, memory, tuning)

    def add_kill(
        self, history: History, scope: str, pod: Pod, needed: int, tuning: Tuning, now: float
    ) -> None:
        if scope != WORKLOAD_SCOPE and (group := self._group(history, scope, pod, now, tuning)):
            ceiling = history.floor.ceiling if history.floor else 0
            group.add_kill(now, min(tuning.with_margin(needed), ceiling or MAX_AMOUNT), tuning)
            if history.groups:
                history.groups.saved = ""

    def condition(
        self, workload: Workload, state: VpaState, recommendation: Recommendation, now: float
    ) -> Condition:
        policy, vpa = workload.policy, workload.vpa
        if problem := self._problem(workload):
            return Condition(POD_SIZES, "False", "NoGroups", f"All pods get the workload's size: {problem}")
        turns = [_turn(history.groups) for history in workload.histories.values() if history.groups]
        inputs = (workload.rules, policy, sum(state.kills.values()), turns, *recommendation)
        if state.pod_sizes and state.pod_sizes.inputs == inputs:
            return state.pod_sizes.condition
        histories, period, published = workload.histories, policy.learning_period, last_pod_sizes(vpa)
        sizes = plan_pod_sizes(
            policy.scope, recommendation, histories, workload.rules, published, period, now
        )
        stored = find_condition(vpa.status.conditions, POD_SIZES) if sizes == published else None
        state.pod_sizes = Planned(stored or sizes.as_condition(), inputs)
        return state.pod_sizes.condition

    def _problem(self, workload: Workload) -> str:
        scope = workload.policy.scope
        placed = (pod for pod in workload.pods if pod.spec.node_name)
        if (first := next(placed, None)) is None:
            return ""
        if scope == POD_SCOPE:
            is_known = any(group_of(pod, scope, None) for pod in workload.pods)
            return (
                ""
                if is_known
                else "only those of a StatefulSet or a DaemonSet are known again after a replacement"
            )
        if any(group_of(pod, scope, self._node_of(pod)) for pod in chain([first], placed)):
            return ""
        # Until the nodes are read, the published sizes stay.
        is_read = self._informer is None or self._informer.synced.is_set()
        return f"none of their nodes is seen to have the label {scope}" if is_read else ""

    def _node_of(self, pod: Pod) -> Node | None:
        self._wants_nodes.set()
        return self._nodes.get(("", node_name_of(pod)))


def _turn(groups: Groups) -> int:
    return groups.rounds // max(len(groups.by_key) // _PLANNED_A_ROUND, 1)
