"""The pods that would take the webhook too long to size. It lets them through as they are."""

from collections.abc import Sequence, Sized
from typing import Final, Protocol

from vpa_core.api.pod import PodSpec

MOST_CONTAINERS: Final = 100
MOST_AMOUNTS: Final = 1000
MOST_NODE_RULES: Final = 200
MOST_NODE_VALUES: Final = 10_000


class _Resources(Protocol):
    @property
    def requests(self) -> Sized | None: ...
    @property
    def limits(self) -> Sized | None: ...


class _Container(Protocol):
    @property
    def resources(self) -> _Resources | None: ...


class _Spec(_Container, Protocol):
    """A PodSpec, or one whose quantities have not been parsed yet."""

    @property
    def containers(self) -> Sequence[_Container]: ...
    @property
    def init_containers(self) -> Sequence[_Container]: ...
    @property
    def overhead(self) -> Sized | None: ...


def excess_in(spec: _Spec) -> str:
    """Such as "more than 100 containers". Empty for a pod that is sized."""
    containers = (*spec.containers, *spec.init_containers)
    if len(containers) > MOST_CONTAINERS:
        return f"more than {MOST_CONTAINERS} containers"
    amounts = len(spec.overhead or ())
    for holder in (spec, *containers):
        if resources := holder.resources:
            amounts += len(resources.requests or ()) + len(resources.limits or ())
    return f"more than {MOST_AMOUNTS} requests and limits" if amounts > MOST_AMOUNTS else ""


def excess_of_node_rules(spec: PodSpec) -> str:
    """As `excess_in`, for what may have to be compared with every node."""
    required = spec.affinity.node_affinity.required_during_scheduling_ignored_during_execution
    rules, values = len(spec.tolerations), 0
    for term in required.node_selector_terms if required else ():
        requirements = term.match_expressions + term.match_fields
        rules += len(requirements) or 1
        values += sum(len(requirement.values) for requirement in requirements)
    if rules > MOST_NODE_RULES:
        return f"more than {MOST_NODE_RULES} tolerations and node affinity requirements"
    return f"more than {MOST_NODE_VALUES} node affinity values" if values > MOST_NODE_VALUES else ""
