"""Shorthands for tests that run the recommender."""

import time

import msgspec

from podfit.sandbox import objects
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.tuning import DAY, Tuning
from tests.support.waiting import eventually
from vpa_core.api.meta import find_condition
from vpa_core.kube import kinds

FAST = "--recommender-interval=500ms"


async def recommended(ns, vpa, where=lambda entry: True, container="app"):
    """Waits for a container's entry that passes `where`, and returns it."""

    async def entry_as_wanted():
        entry = (await ns.vpa(vpa)).recommendation_for(container)
        assert entry, "no recommendation"
        assert where(entry), entry
        return entry

    return await eventually(entry_as_wanted)


async def listed(ns, vpa, *containers):
    """Waits until the status lists exactly these containers."""

    async def names_as_wanted():
        entries = (await ns.vpa(vpa)).status.recommendation.container_recommendations
        assert tuple(entry.container_name for entry in entries) == containers
        return True

    await eventually(names_as_wanted)


async def condition(ns, vpa, kind):
    return find_condition((await ns.vpa(vpa)).status.conditions, kind)


async def stored_samples(ns, name):
    found = await ns.find(kinds.CHECKPOINT, name)
    return found["status"].get("totalSamplesCount", 0) if found else 0


async def rounds(recommender, count=2):
    """Waits for `count` more rounds to finish."""

    def finished():
        return recommender.metric("vpa_recommender_execution_latency_seconds_count", step="total")

    goal = await finished() + count

    async def enough():
        return await finished() >= goal

    await eventually(enough)


def upstream_checkpoint(vpa, container="app", *, cpu=500, memory=512 * 2**20, days=8, ended_days_ago=0):
    """A checkpoint of steady use, with only the fields that upstream writes."""
    tuning, end = Tuning(), int(time.time() - 60 - ended_days_ago * DAY)
    history = History(tuning)
    for moment in range(end - days * 86400, end + 1, 3600):
        history.add_cpu("gone", moment, cpu, minutes=60)
        history.add_memory("gone", moment, memory, tuning)
    return objects.manifest(
        kinds.CHECKPOINT.api_version,
        kinds.CHECKPOINT.name,
        f"{vpa}-{container}",
        spec={"vpaObjectName": vpa, "containerName": container},
        status=msgspec.to_builtins(checkpoint.save(history, end)[0]),
    )
