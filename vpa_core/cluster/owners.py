"""Who owns what: the chain of controllers above a pod, and the state of a VPA's target."""

from collections.abc import Callable
from functools import partial

from vpa_core.api.meta import Ref
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa
from vpa_core.api.workload import Workload
from vpa_core.cluster.lookups import Lookups, watched_kind
from vpa_core.kube.client import KubeClient
from vpa_core.kube.kinds import REPLICA_SET, WORKLOAD_KINDS, Kind
from vpa_core.kube.store import Store

Chain = tuple[Ref, ...]
"""Controllers from a pod's direct owner upward."""

_LONGEST_CHAIN = 10


class Owners:
    def __init__(self, client: KubeClient, scope: Scope) -> None:
        self.lookups = Lookups(client, self._notify)
        self.stores: dict[str, Store[Workload]] = {}
        self._subscribers: list[Callable[[str, Ref], None]] = []
        for kind in WORKLOAD_KINDS.values():
            store = self.stores[kind.name] = Store[Workload](partial(_is_worth_keeping, scope, kind))
            store.subscribe(partial(self._on_workload, kind))

    def subscribe(self, subscriber: Callable[[str, Ref], None]) -> None:
        """Called with namespace and reference when a workload comes, goes, or changes owner or replicas."""
        self._subscribers.append(subscriber)

    def cached(self, namespace: str, ref: Ref) -> Workload | None:
        watched = self.stores[ref.kind].get((namespace, ref.name)) if watched_kind(ref) else None
        return watched or self.lookups.peek(namespace, ref)

    def get(self, namespace: str, ref: Ref) -> Workload | None:
        """As `cached`, and has a custom kind read in the background when its entry is missing or old."""
        if not watched_kind(ref):
            self.lookups.want(namespace, ref)
        return self.cached(namespace, ref)

    def chain(self, namespace: str, owner: Ref | None, *, read_custom: bool = False) -> Chain:
        """As far up as the caches know. A static pod's owner is its Node, which no VPA can target."""
        chain: list[Ref] = []
        while owner and owner not in chain and len(chain) < _LONGEST_CHAIN and not _is_node(owner):
            chain.append(owner)
            workload = self.get(namespace, owner) if read_custom else self.cached(namespace, owner)
            owner = workload.metadata.controller if workload else None
        return tuple(chain)

    def target_of(self, vpa: Vpa) -> Ref:
        """A built-in kind is found whatever the apiVersion, unless another group may mean its own."""
        target = vpa.target
        kind = WORKLOAD_KINDS.get(target.kind)
        if kind is None or target.api_version == kind.api_version:
            return target
        if "." not in target.group or self.stores[kind.name].get((vpa.metadata.namespace, target.name)):
            return target._replace(api_version=kind.api_version)
        return target

    def target_problem(self, vpa: Vpa) -> str | None:
        """Why the VPA's target is of no use, if it is not."""
        namespace, target = vpa.metadata.namespace, self.target_of(vpa)
        if not watched_kind(target) and (target.kind == "Pod" or target.api_version == "v1"):
            return f"The target {target} is not a workload; target the controller that makes the pods"
        if not watched_kind(target):
            error = self.lookups.want(namespace, target).error
            return f"Cannot read the target {target}: {error}" if error and not error.is_transient else None
        workload = self.stores[target.kind].get((namespace, target.name))
        if workload is None:
            return f"The target {target} does not exist"
        parent = workload.metadata.controller
        if parent and watched_kind(parent):
            return f"The target {target} belongs to {parent}; target that instead"
        if rollout := self.rollout_in_place_of(namespace, target):
            return f"The target {target} has no replicas, and {rollout} runs its pods; target that instead"
        return None

    def surge(self, namespace: str, owner: Ref | None, replicas: int) -> int:
        """How many more pods of this owner a rollout may add."""
        roller = next((ref for ref in self.chain(namespace, owner) if ref.kind != REPLICA_SET.name), None)
        if roller and not watched_kind(roller):
            # A Scale shows no strategy, and a blue-green one runs a whole second set.
            return replicas
        workload = self.cached(namespace, roller) if roller else None
        return workload.surge if workload else 0

    def rollout_in_place_of(self, namespace: str, ref: Ref) -> Ref | None:
        """An Argo Rollout with a `workloadRef` makes ReplicaSets of its own from a Deployment's template."""
        workload = self.cached(namespace, ref)
        if workload is None or workload.spec.replicas != 0:
            return None
        selected = workload.spec.selector.match_labels.items()
        for replica_set in self.stores[REPLICA_SET.name].in_namespace(namespace):
            owner, labels = replica_set.metadata.controller, replica_set.metadata.labels
            if owner and owner.kind == "Rollout" and selected and selected <= labels.items():
                return owner
        return None

    def _on_workload(self, kind: Kind, old: Workload | None, new: Workload | None) -> None:
        if old and new and (old.replicas, old.metadata.controller) == (new.replicas, new.metadata.controller):
            return
        if workload := new or old:
            ref = Ref(kind.api_version, kind.name, workload.metadata.name)
            self.lookups.forget(workload.metadata.namespace, ref)
            self._notify(workload.metadata.namespace, ref)

    def _notify(self, namespace: str, ref: Ref) -> None:
        for subscriber in self._subscribers:
            subscriber(namespace, ref)


def targetable(chain: Chain) -> Chain:
    """The links that a VPA may name: not a ReplicaSet under its Deployment, nor a Job under its CronJob."""
    links = zip(chain, (*chain[1:], None), strict=False)
    return tuple(ref for ref, parent in links if not (parent and watched_kind(parent)))


def _is_node(ref: Ref) -> bool:
    return ref.kind == "Node" and not ref.group


def _is_worth_keeping(scope: Scope, kind: Kind, workload: Workload) -> bool:
    """Most ReplicaSets are the empty remains of old rollouts."""
    is_retired = (
        kind is REPLICA_SET
        and workload.spec.replicas == workload.status.replicas == 0
        and workload.metadata.controller is not None
    )
    return not is_retired and workload.metadata.namespace in scope
