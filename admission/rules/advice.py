"""Warnings that `kubectl apply` prints for a VPA that is valid but will not do what it seems to."""

from collections.abc import Iterable, Iterator

from admission.rules.validation import policies
from vpa_core.api.neighbours import Hpa
from vpa_core.api.quantity import MEMORY, RESOURCES
from vpa_core.api.vpa import UpdateMode, Vpa, controlling_vpa
from vpa_core.policy.settings import misspellings
from vpa_core.sizing.hpa import hpa_conflicts

_SMALLEST_SENSIBLE_MEMORY = 2**20


def warnings_for(vpa: Vpa, neighbours: Iterable[Vpa], hpas: Iterable[Hpa]) -> Iterator[str]:
    """`neighbours` are the VPAs of the same namespace, and `hpas` scale the same workload."""
    if vpa.mode is UpdateMode.AUTO:
        yield (
            'spec.updatePolicy.updateMode: "Auto" is deprecated and means "Recreate". '
            'Use that, or "InPlaceOrRecreate" to resize without evicting.'
        )
    yield from (conflict.message for conflict in hpa_conflicts(vpa, tuple(hpas)))
    yield from _overlaps(vpa, neighbours)
    yield from _eviction_requirements(vpa)
    yield from _container_policies(vpa.as_written)
    yield from _misspelt_annotations(vpa)


def _overlaps(vpa: Vpa, neighbours: Iterable[Vpa]) -> Iterator[str]:
    if controlling_vpa([vpa]) is None:
        return
    for other in neighbours:
        same_target = (other.target.kind, other.target.name) == (vpa.target.kind, vpa.target.name)
        if same_target and other.metadata.name != vpa.metadata.name and controlling_vpa([other]):
            # A VPA that is being created has no timestamp yet, and will be the youngest.
            is_ignored = vpa.metadata.creation_timestamp is None or controlling_vpa([vpa, other]) is other
            older = other if is_ignored else vpa
            yield (
                f"VPA {other.metadata.name} also targets {vpa.target}, and only the older one, "
                f"{older.metadata.name}, sizes its pods. Delete one, or set its updateMode to Off."
            )


def _eviction_requirements(vpa: Vpa) -> Iterator[str]:
    required: dict[str, str] = {}
    for index, requirement in enumerate(vpa.spec.update_policy.eviction_requirements):
        path = f"spec.updatePolicy.evictionRequirements[{index}]"
        change = requirement.change_requirement
        for resource in requirement.resources:
            if resource not in RESOURCES:
                yield f"{path}: only cpu and memory have targets, so {resource!r} never meets it."
            elif required.setdefault(resource, change) != change:
                yield f"{path}: {change} for {resource} contradicts {required[resource]} in an earlier entry."


def _container_policies(vpa: Vpa) -> Iterator[str]:
    seen: set[str] = set()
    for path, policy in policies(vpa.spec):
        name = policy.container_name
        if name in seen:
            used = "last" if name == "*" else "first"
            yield f"{path}: {name!r} has more than one policy, and only the {used} is used."
        seen.add(name)
        for field, resources in (
            ("controlledResources", policy.controlled_resources or ()),
            ("minAllowed", policy.min_allowed),
            ("maxAllowed", policy.max_allowed),
        ):
            for resource in resources:
                if resource not in RESOURCES:
                    yield f"{path}.{field}: {resource!r} is ignored; only cpu and memory are sized."
        most_memory = policy.max_allowed.get(MEMORY, 0)
        if 0 < most_memory < _SMALLEST_SENSIBLE_MEMORY:
            yield f"{path}.maxAllowed[memory] is only {most_memory} bytes. Is a unit such as Mi missing?"


def _misspelt_annotations(vpa: Vpa) -> Iterator[str]:
    for name, meant in misspellings(vpa.metadata.annotations).items():
        yield f"metadata.annotations[{name}] is ignored. Did you mean {meant}?"
