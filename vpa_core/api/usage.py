"""The PodMetrics view. The recommender, which reads every pod's in each round, has a faster one."""

from vpa_core.api.meta import Object, View
from vpa_core.api.quantity import NO_AMOUNTS, Amounts


class ContainerUsage(View, frozen=True):
    name: str
    usage: Amounts = NO_AMOUNTS


class PodUsage(Object, frozen=True):
    containers: tuple[ContainerUsage, ...] | None = None
