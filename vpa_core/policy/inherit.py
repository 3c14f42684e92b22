"""A VPA with what it inherits. A setting that has a field in the spec fills that where it is unset."""

from collections.abc import Mapping

from msgspec.structs import replace

from vpa_core.api.levels import Level, Reach
from vpa_core.api.quantity import RESOURCES, Amounts
from vpa_core.api.vpa import ContainerPolicy, ResourcePolicy, StartupBoost, UpdateMode, Vpa, VpaSpec
from vpa_core.policy.fields import (
    ANY_CONTAINER,
    CONTROLLED_RESOURCES,
    MAX_REQUEST,
    MIN_REQUEST,
    STARTUP_BOOST,
)
from vpa_core.policy.settings import Setting, settings_of

_OF_CONTAINERS = {f.annotation for f in (CONTROLLED_RESOURCES, *MIN_REQUEST.values(), *MAX_REQUEST.values())}
_NARROWNESS = list(Reach)


def inheriting(vpa: Vpa, levels: tuple[Level, ...]) -> Vpa:
    """Takes the place of whatever the VPA inherited before."""
    if levels or vpa.inherited or vpa.written_spec:
        vpa = replace(vpa, inherited=levels, spec=vpa.written_spec or vpa.spec, written_spec=None)
    chosen, spec = settings_of(vpa).chosen, vpa.spec
    if not _OF_CONTAINERS.isdisjoint(chosen):
        spec = _with_policies(spec, chosen)
    if (boost := chosen.get(STARTUP_BOOST.annotation)) and takes_boost(vpa, boost):
        spec = replace(spec, startup_boost=StartupBoost(boost.value))
    return vpa if spec is vpa.spec else replace(vpa, spec=spec, written_spec=vpa.spec)


def takes_boost(written: Vpa, boost: Setting) -> bool:
    """Mode Off is how people look before they act, and with a boost it could displace another VPA."""
    is_meant = written.mode is not UpdateMode.OFF or boost.level.reach in (Reach.WORKLOAD, Reach.VPA)
    return bool(boost.value) and is_meant and not written.has_boost and written.spec.startup_boost is None


def _with_policies(spec: VpaSpec, chosen: Mapping[str, Setting]) -> VpaSpec:
    policies = spec.resource_policy.container_policies
    if all(policy.container_name != ANY_CONTAINER for policy in policies):
        policies += (ContainerPolicy(ANY_CONTAINER),)
    return replace(spec, resource_policy=ResourcePolicy(tuple(_filled(own, chosen) for own in policies)))


def _filled(own: ContainerPolicy, chosen: Mapping[str, Setting]) -> ContainerPolicy:
    least, most = dict(own.min_allowed), dict(own.max_allowed)
    for resource in RESOURCES:
        low, low_rank = _bound(least.get(resource), chosen.get(MIN_REQUEST[resource].annotation))
        high, high_rank = _bound(most.get(resource), chosen.get(MAX_REQUEST[resource].annotation))
        if 0 < high < low and low_rank > high_rank:
            high = low  # otherwise the maximum wins, even from a wider level
        least |= {resource: low} if low else {}
        most |= {resource: high} if high else {}
    controlled, wider = own.controlled_resources, chosen.get(CONTROLLED_RESOURCES.annotation)
    return replace(
        own,
        min_allowed=Amounts.of(least),
        max_allowed=Amounts.of(most),
        controlled_resources=wider.value if wider and controlled is None else controlled,
    )


def _bound(own: int | None, setting: Setting | None) -> tuple[int, int]:
    """The amount, and how narrow its source is."""
    if own is None and setting:
        return setting.value, _NARROWNESS.index(setting.level.reach)
    return own or 0, len(_NARROWNESS)
