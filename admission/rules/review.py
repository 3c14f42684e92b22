"""The AdmissionReview that arrives, and the verdict that goes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Raw, Struct

from vpa_core.api.codec import encode
from vpa_core.api.meta import NO_ANNOTATIONS, Metadata, View

Operation = Mapping[str, object]
Subject = Literal["Pod", "VPA", "unknown"]

_NULL = Raw(b"null")
_MOST_PROBLEMS = _MOST_WARNINGS = 20
_SUBJECTS: dict[tuple[str, str, str, str], Subject] = {
    ("", "pods", "", "CREATE"): "Pod",
    ("autoscaling.k8s.io", "verticalpodautoscalers", "", "CREATE"): "VPA",
    ("autoscaling.k8s.io", "verticalpodautoscalers", "", "UPDATE"): "VPA",
}


class GroupResource(View, frozen=True):
    group: str = ""
    resource: str = ""


class Request(View, frozen=True):
    """The objects stay undecoded, so that an unreadable one still gets an answer with the right uid."""

    uid: str = ""
    resource: GroupResource = GroupResource()
    sub_resource: str = ""
    namespace: str = ""
    name: str = ""
    operation: str = ""
    dry_run: bool | None = None
    object: Raw = _NULL
    old_object: Raw = _NULL

    @property
    def subject(self) -> Subject:
        asked = self.resource.group, self.resource.resource, self.sub_resource, self.operation
        return _SUBJECTS.get(asked, "unknown")


class Review(View, frozen=True):
    request: Request


@dataclass(frozen=True, slots=True)
class Problem:
    field: str
    cause: Literal["Required", "Invalid", "NotSupported", "Forbidden", "TooMany", "TooLong"]
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


class Verdict(Struct, frozen=True):
    patch: Sequence[Operation] = ()
    problems: Sequence[Problem] = ()
    """Any problem denies the request."""
    warnings: Sequence[str] = ()


UNCHANGED = Verdict()


def annotation_operations(metadata: Metadata, annotations: Mapping[str, str]) -> list[Operation]:
    """Sets the annotations that the object lacks or holds with another value."""
    present = metadata.annotations
    if annotations and present is NO_ANNOTATIONS:
        return [add("/metadata/annotations", annotations)]
    return [
        add(_annotation_path(name), text) for name, text in annotations.items() if present.get(name) != text
    ]


def remove_annotation(name: str) -> Operation:
    return {"op": "remove", "path": _annotation_path(name)}


def _annotation_path(name: str) -> str:
    return "/metadata/annotations/" + name.replace("~", "~0").replace("/", "~1")


def add(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}


def encode_answer(request: Request, verdict: Verdict) -> bytes:
    response: dict[str, object] = {"uid": request.uid, "allowed": not verdict.problems}
    if verdict.problems:
        response["status"] = _invalid_status(request.name, verdict.problems[:_MOST_PROBLEMS])
    elif verdict.patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = encode(verdict.patch)  # bytes are written as base64
    if verdict.warnings:
        response["warnings"] = verdict.warnings[:_MOST_WARNINGS]
    return encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def _invalid_status(name: str, problems: Sequence[Problem]) -> dict[str, object]:
    causes = [{"field": p.field, "reason": f"FieldValue{p.cause}", "message": p.message} for p in problems]
    details = {"group": "autoscaling.k8s.io", "kind": "VerticalPodAutoscaler", "name": name, "causes": causes}
    message = f'VerticalPodAutoscaler "{name}" is invalid: {"; ".join(map(str, problems))}'
    return {"status": "Failure", "code": 422, "reason": "Invalid", "message": message, "details": details}
