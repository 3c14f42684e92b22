"""The Node view, and which pods a node would take."""

from vpa_core.api.meta import NO_LABELS, Identity, Labels, Object, View
from vpa_core.api.pod import NodeSelectorTerm, Pod, Toleration
from vpa_core.api.quantity import NO_AMOUNTS, Amounts
from vpa_core.api.selector import has_labels


class Taint(View, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def is_tolerated_by(self, toleration: Toleration) -> bool:
        return (
            toleration.effect in ("", self.effect)
            and toleration.key in ("", self.key)
            and (toleration.operator == "Exists" or toleration.value == self.value)
        )


_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class PreemptionPolicy(View, frozen=True):
    disable_resize_preemption: tuple[str, ...] = ()


class NodeSpec(View, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    pod_preemption_policy: PreemptionPolicy = PreemptionPolicy()


class NodeAddress(View, frozen=True):
    type: str = ""
    address: str = ""


class DaemonEndpoint(View, frozen=True, rename="pascal"):
    port: int = 0


class DaemonEndpoints(View, frozen=True):
    kubelet_endpoint: DaemonEndpoint = DaemonEndpoint()


class SystemInfo(View, frozen=True):
    kubelet_version: str = ""


class NodeStatus(View, frozen=True):
    allocatable: Amounts = NO_AMOUNTS
    capacity: Amounts = NO_AMOUNTS
    addresses: tuple[NodeAddress, ...] = ()
    daemon_endpoints: DaemonEndpoints = DaemonEndpoints()
    declared_features: tuple[str, ...] = ()
    node_info: SystemInfo = SystemInfo()


class NodeMetadata(Identity, frozen=True):
    labels: Labels = NO_LABELS


class Node(Object, frozen=True):
    metadata: NodeMetadata = NodeMetadata()
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def kubelet(self) -> tuple[str, int] | None:
        """Its host and port. Addresses are preferred in the order that metrics-server's manifests give."""
        port = self.status.daemon_endpoints.kubelet_endpoint.port
        for kind in ("InternalIP", "ExternalIP", "Hostname"):
            for found in self.status.addresses:
                if found.type == kind and found.address and port:
                    return found.address, port
        return None

    def is_eligible_for(self, pod: Pod) -> bool:
        """Whether selector, node affinity and taints let the scheduler put such a pod here."""
        required = pod.spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
        taints = (*self.spec.taints, _CORDON) if self.spec.unschedulable else self.spec.taints
        return (
            has_labels(self.metadata.labels, pod.spec.node_selector)
            and (required is None or any(self._matches(term) for term in required.node_selector_terms))
            and all(
                taint.effect == "PreferNoSchedule" or any(map(taint.is_tolerated_by, pod.spec.tolerations))
                for taint in taints
            )
        )

    def _matches(self, term: NodeSelectorTerm) -> bool:
        return (
            bool(term.match_expressions or term.match_fields)
            and all(requirement.matches(self.metadata.labels) for requirement in term.match_expressions)
            and all(field.matches({"metadata.name": self.metadata.name}) for field in term.match_fields)
        )
