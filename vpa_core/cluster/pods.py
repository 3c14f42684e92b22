"""The pod cache, indexed by owner so that a pod's VPAs and a VPA's pods are found without a scan."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from vpa_core.api.meta import Key, Ref
from vpa_core.api.pod import Pod
from vpa_core.api.scope import Scope
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.lookups import watched_kind
from vpa_core.cluster.node_load import NodeLoad
from vpa_core.cluster.owners import Chain, Owners, targetable
from vpa_core.cluster.packing import Packer
from vpa_core.kube.kinds import WORKLOAD_KINDS
from vpa_core.kube.store import Index, Store, Subscriber, notify
from vpa_core.state.originals import ORIGINALS_ANNOTATION

Target = tuple[str, str, str]
"""Namespace, kind and name. As upstream, the apiVersion plays no part in matching."""


@dataclass(slots=True, eq=False)
class _Family:
    """The pods that share a direct owner. Those of no interest are kept packed, in case a VPA comes."""

    namespace: str
    owner: Ref | None
    chain: Chain = ()
    targets: tuple[Target, ...] = ()
    has_vpa: bool = False
    pods: dict[str, Pod | bytes] = field(default_factory=dict)


class PodIndex:
    """Offers the pods of interest: those under a VPA's target, and ours that are boosted or have no node."""

    def __init__(self, scope: Scope, owners: Owners, vpas: Store[Vpa], load: NodeLoad | None) -> None:
        self._scope = scope
        self._owners = owners
        self._load = load
        self._packer = Packer()
        self._vpas = Index(vpas, lambda vpa: _target(vpa.metadata.namespace, vpa.target))
        self._custom_targets: Counter[str] = Counter()
        self._families: dict[tuple[str, Ref | None], _Family] = {}
        self._family_of: dict[str, dict[str, _Family]] = {}
        self._under: dict[Target, list[_Family]] = {}
        self._subscribers: list[Subscriber[Pod]] = []
        vpas.subscribe(self._on_vpa)
        owners.subscribe(self._on_owner)

    def subscribe(self, subscriber: Subscriber[Pod]) -> None:
        """A pod also comes when it gains its first VPA, and goes when it loses its last."""
        self._subscribers.append(subscriber)

    def get(self, key: Key) -> Pod | None:
        family = self._find_family(key)
        pod = family.pods[key.name] if family else None
        return pod if isinstance(pod, Pod) else None

    def exists(self, key: Key) -> bool:
        """Whether or not it is of interest."""
        return self._find_family(key) is not None

    def __iter__(self) -> Iterator[Pod]:
        return iter([pod for family in self._families.values() for pod in _unpacked(family)])

    def pods_of(self, vpa: Vpa) -> list[Pod]:
        """Every pod under the VPA's target, in any phase, whichever VPA controls it."""
        target = vpa.metadata.namespace, vpa.spec.target_ref.kind, vpa.spec.target_ref.name
        pods: list[Pod] = []
        for family in self._under.get(target, ()):
            if target in family.targets:
                pods += _unpacked(family)
        return pods

    def siblings_of(self, pod: Pod) -> list[Pod]:
        """The other pods of its direct owner."""
        family = self._find_family(pod.key)
        return [other for other in _unpacked(family) if other.key != pod.key] if family else []

    def vpas_of(self, pod: Pod) -> list[Vpa]:
        """Every VPA whose target owns the pod. `controlling_vpa` picks the one that sizes it."""
        namespace, owner = pod.metadata.namespace, pod.metadata.controller
        family = self._families.get((namespace, owner))
        targets = family.targets if family else _targets(namespace, self._chain(namespace, owner))
        return [vpa for target in targets for vpa in self._vpas[target]]

    def vpas_above(self, namespace: str, owner: Ref) -> list[Vpa]:
        """Every VPA that targets this workload or one of its owners."""
        chain = self._owners.chain(namespace, owner)
        return [vpa for ref in chain for vpa in self._vpas[_target(namespace, ref)]]

    def unread_owner(self, pod: Pod) -> Ref | None:
        """The top of the pod's known chain, if reading it could lead to a VPA."""
        namespace = pod.metadata.namespace
        chain = self._owners.chain(namespace, pod.metadata.controller)
        if not chain or self._owners.cached(namespace, chain[-1]):
            return None
        return chain[-1] if watched_kind(chain[-1]) or namespace in self._custom_targets else None

    def known_keys(self) -> set[Key]:
        keys = {Key(namespace, name) for namespace, names in self._family_of.items() for name in names}
        return keys | self._load.known_keys() if self._load else keys

    def put(self, item: Pod) -> None:
        if self._load:
            self._load.put(item)
        namespace, name, owner = item.metadata.namespace, item.metadata.name, item.metadata.controller
        if namespace not in self._scope:
            return
        old, family = self.get(item.key), self._find_family(item.key)
        if family and (family.owner != owner or (old and old.metadata.uid != item.metadata.uid)):
            self._remove(item.key)
            old = None
        family = self._families.get((namespace, owner)) or self._add_family(namespace, owner)
        self._family_of.setdefault(namespace, {})[name] = family
        self._store(family, old, item)

    def drop(self, key: Key) -> None:
        if self._load:
            self._load.drop(key)
        self._remove(key)

    def reject(self, key: Key, problem: str) -> None:
        self.drop(key)

    def _find_family(self, key: Key) -> _Family | None:
        names = self._family_of.get(key.namespace)
        return names.get(key.name) if names else None

    def _store(self, family: _Family, old: Pod | None, pod: Pod) -> None:
        is_of_interest = family.has_vpa or pod.is_boosted or _waits_at_our_size(pod)
        family.pods[pod.metadata.name] = pod if is_of_interest else self._packer.pack(pod)
        notify(self._subscribers, old, pod if is_of_interest else None)

    def _remove(self, key: Key) -> None:
        family = self._find_family(key)
        if family is None:
            return
        old = family.pods.pop(key.name)
        del self._family_of[key.namespace][key.name]
        if not self._family_of[key.namespace]:
            del self._family_of[key.namespace]
        notify(self._subscribers, old if isinstance(old, Pod) else None, None)
        if not family.pods:
            self._set_chain(family, ())
            del self._families[family.namespace, family.owner]

    def _add_family(self, namespace: str, owner: Ref | None) -> _Family:
        family = self._families[namespace, owner] = _Family(namespace, owner)
        self._set_chain(family, self._chain(namespace, owner))
        return family

    def _chain(self, namespace: str, owner: Ref | None) -> Chain:
        """Custom owners cost a request each, so they are read only where a VPA could be above them."""
        chain = self._owners.chain(namespace, owner)
        if namespace in self._custom_targets and not any(self._vpas[t] for t in _targets(namespace, chain)):
            return self._owners.chain(namespace, owner, read_custom=True)
        return chain

    def _set_chain(self, family: _Family, chain: Chain) -> None:
        for target in {_target(family.namespace, ref) for ref in family.chain}:
            self._under[target].remove(family)
            if not self._under[target]:
                del self._under[target]
        for target in {_target(family.namespace, ref) for ref in chain}:
            self._under.setdefault(target, []).append(family)
        family.chain, family.targets = chain, _targets(family.namespace, chain)
        family.has_vpa = any(self._vpas[target] for target in family.targets)

    def _relink(self, family: _Family, chain: Chain) -> None:
        before = (family.chain, family.has_vpa)
        self._set_chain(family, chain)
        if before != (family.chain, family.has_vpa):
            for pod in list(family.pods.values()):
                if isinstance(pod, Pod):
                    self._store(family, pod, pod)
                elif family.has_vpa:
                    self._store(family, None, self._packer.unpack(pod))

    def _on_owner(self, namespace: str, ref: Ref) -> None:
        # Pods that outlive their owner keep their chain, so that their last moments still count.
        if self._owners.cached(namespace, ref) is None:
            return
        for family in list(self._under.get(_target(namespace, ref), ())):
            if ref in family.chain:
                self._relink(family, family.chain[: family.chain.index(ref)] + self._chain(namespace, ref))

    def _on_vpa(self, old: Vpa | None, new: Vpa | None) -> None:
        if old and new and old.target == new.target:
            return
        for vpa, change in ((old, -1), (new, 1)):
            if vpa:
                for family in list(self._under.get(_target(vpa.metadata.namespace, vpa.target), ())):
                    self._relink(family, family.chain)
                if vpa.target.kind not in WORKLOAD_KINDS or "." in vpa.target.group:
                    self._count_custom_target(vpa.metadata.namespace, change)

    def _count_custom_target(self, namespace: str, change: int) -> None:
        self._custom_targets[namespace] += change
        if not self._custom_targets[namespace]:
            del self._custom_targets[namespace]
        elif self._custom_targets[namespace] == change == 1:
            for family in set(self._family_of.get(namespace, {}).values()):
                if family.chain and not family.has_vpa:
                    self._relink(family, family.chain[:-1] + self._chain(namespace, family.chain[-1]))


def _waits_at_our_size(pod: Pod) -> bool:
    return not pod.spec.node_name and ORIGINALS_ANNOTATION in pod.metadata.annotations


def _unpacked(family: _Family) -> list[Pod]:
    return [pod for pod in family.pods.values() if isinstance(pod, Pod)]


def _target(namespace: str, ref: Ref) -> Target:
    return namespace, ref.kind, ref.name


def _targets(namespace: str, chain: Chain) -> tuple[Target, ...]:
    return tuple(_target(namespace, ref) for ref in targetable(chain))
