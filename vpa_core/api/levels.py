"""The objects whose annotations hold settings for a VPA."""

from enum import StrEnum
from typing import Final, NamedTuple

from vpa_core.api.meta import NO_ANNOTATIONS, NO_LABELS, Annotations, Identity, Labels, Object

SETTING_PREFIX: Final = "podfit/"


class Reach(StrEnum):
    """The widest first."""

    CLUSTER = "cluster"
    NAMESPACE = "namespace"
    WORKLOAD = "workload"
    VPA = "vpa"


class Level(NamedTuple):
    reach: Reach
    holder: str
    """The object as a message names it, such as `Namespace shop`."""
    annotations: Annotations


class AnnotatedIdentity(Identity, frozen=True):
    labels: Labels = NO_LABELS
    annotations: Annotations = NO_ANNOTATIONS


class Holder(Object, frozen=True):
    """A Namespace, a workload, or the ConfigMap of the cluster's settings."""

    metadata: AnnotatedIdentity = AnnotatedIdentity()

    @property
    def has_settings(self) -> bool:
        return any(key.startswith(SETTING_PREFIX) for key in self.metadata.annotations)
