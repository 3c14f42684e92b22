"""The verdict on a VPA that is being created or updated."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace

from admission.rules.review import UNCHANGED, Operation, Problem, Request, Verdict, add, annotation_operations
from admission.rules.validation import annotation_problems, spec_problems
from vpa_core.api.annotations import PROBE, PROBE_ANSWER, PROBE_QUESTION
from vpa_core.api.codec import Malformed, decode
from vpa_core.api.meta import Metadata, View
from vpa_core.api.vpa import UpdateMode, UpdatePolicy, Vpa, VpaSpec
from vpa_core.state.migration import MIGRATED_MODE, OPT_OUT_LABEL, PREVIOUS_MODE_ANNOTATION, mode_to_replace

LARGEST_SPEC = 128 * 2**10


@dataclass(frozen=True)
class VpaRules:
    closed_gates: frozenset[str] = frozenset()
    migrate: bool = False


class _Submitted(View, frozen=True):
    """Leaves out the status, so that a bad one never stands in the way of an edit."""

    metadata: Metadata = Metadata()
    spec: Raw = Raw(b"{}")


class _Presence(View, frozen=True):
    update_policy: UpdatePolicy | None = None


def answer_probe(request: Request) -> Verdict | None:
    """The answer if this is the updater, or `podfit doctor`, asking whether the API server reaches us."""
    if request.dry_run:
        metadata = decode(request.object, _Submitted).metadata
        if metadata.annotations.get(PROBE) == PROBE_QUESTION:
            return Verdict(annotation_operations(metadata, {PROBE: PROBE_ANSWER}))
    return None


def review_vpa(request: Request, rules: VpaRules, advise: Callable[[Vpa], Iterable[str]]) -> Verdict:
    """Only what changed can be denied: a VPA stored while we were down can still be labelled or deleted."""
    new = decode(request.object, _Submitted)
    old = decode(request.old_object, _Submitted) if request.operation == "UPDATE" else None
    # The API server writes custom objects with sorted keys, so equal specs are equal bytes.
    spec_changed = old is None or new.spec != old.spec
    problems = list(annotation_problems(new.metadata.annotations, old.metadata.annotations if old else {}))
    spec = _read_spec(new.spec)
    if isinstance(spec, Problem):
        return Verdict(problems=[spec, *problems] if spec_changed else problems)
    vpa = Vpa(replace(new.metadata, namespace=request.namespace), spec)
    patch: list[Operation] = []
    if decode(new.spec, _Presence).update_policy is None:
        vpa = _with_mode(vpa, UpdateMode.RECREATE)
        patch.append(add("/spec/updatePolicy", {"updateMode": UpdateMode.RECREATE}))
    if spec_changed:
        old_spec = _read_spec(old.spec) if old else None
        stored = old_spec if isinstance(old_spec, VpaSpec) else VpaSpec()
        problems.extend(spec_problems(vpa.spec, stored, rules.closed_gates))
    if problems:
        return Verdict(problems=problems)
    if not vpa.target.kind:
        return UNCHANGED  # There may be no spec to patch, and the schema's refusal comes next.
    previous = mode_to_replace(vpa) if rules.migrate else None
    if previous is None:
        return Verdict(patch if spec_changed else (), warnings=list(advise(vpa)))
    patch.append(add("/spec/updatePolicy/updateMode", MIGRATED_MODE))
    patch += annotation_operations(vpa.metadata, {PREVIOUS_MODE_ANNOTATION: previous})
    notice = (
        f"spec.updatePolicy.updateMode: {previous} was changed to {MIGRATED_MODE}. "
        f"To keep it, label this VPA {OPT_OUT_LABEL}=false."
    )
    return Verdict(patch, warnings=[notice, *advise(_with_mode(vpa, MIGRATED_MODE))])


def _with_mode(vpa: Vpa, mode: UpdateMode) -> Vpa:
    policy = replace(vpa.spec.update_policy, update_mode=mode.value)
    return replace(vpa, spec=replace(vpa.spec, update_policy=policy))


def _read_spec(raw: Raw) -> VpaSpec | Problem:
    if len(raw) > LARGEST_SPEC:
        return Problem("spec", "TooLong", f"must be at most {LARGEST_SPEC // 2**10} KiB")
    try:
        return decode(raw, VpaSpec)
    except Malformed as error:
        message, _, path = str(error).partition(" - at `$")
        if message == "Expected `str`, got `bool`":
            message += '. YAML reads some bare words as true or false, so write "Off" in quotes'
        return Problem(f"spec{path.removesuffix('`')}", "Invalid", message)
