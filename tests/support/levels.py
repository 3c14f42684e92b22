"""Writes settings at each level. `max_cpu="1"` stands for `podfit/max-cpu`, and None removes one."""

from podfit.sandbox import objects
from vpa_core.api.levels import Level, Reach
from vpa_core.api.meta import Annotations, annotated
from vpa_core.kube import kinds
from vpa_core.policy.inherit import inheriting
from vpa_core.runtime.names import CLUSTER_SETTINGS


def settings(**values):
    return {f"podfit/{name.replace('_', '-')}": value for name, value in values.items()}


async def annotate(ns, kind, name, **values):
    await ns.patch(kind, name, {"metadata": {"annotations": settings(**values)}})


async def set_for_cluster(ns, **values):
    """For the components that a test runs, which take its namespace for their own."""
    if not await ns.find(kinds.CONFIG_MAP, CLUSTER_SETTINGS):
        await ns.create(objects.manifest("v1", "ConfigMap", CLUSTER_SETTINGS))
    await annotate(ns, kinds.CONFIG_MAP, CLUSTER_SETTINGS, **values)


def with_levels(written, /, vpa=None, **wider):
    """The view as the caches would give it: `with_levels(view, namespace={"max_cpu": "1"}, vpa={...})`."""
    levels = tuple(
        Level(reach, f"the {reach}", Annotations.kept(settings(**wider[reach])))
        for reach in Reach
        if reach in wider
    )
    return inheriting(annotated(written, settings(**vpa or {})), levels)
