"""Four workloads in three namespaces, and what the updater has counted for them."""

from msgspec.structs import replace

from podfit.status.figures import summarize
from podfit.survey.cluster_view import Assessment
from podfit.survey.liveness import Liveness
from podfit.survey.sizes import Goals
from tests.support.hints import hinted
from tests.support.sizing import OPTIONS, around, born, box, pod, target, vpa
from vpa_core.state.hints import Hint
from vpa_core.state.savings import Account

NOW, GIB = 1_800_000_000, 2**30
PRICES = {"cpu": 0.1, "memory": 0.01}


def workload(namespace, name, submitted, now, wanted, *, learning=False):
    """One pod, by its CPU requests."""
    sized = born(pod(box(submitted, "1Gi"), name=name), vpa(target(now, "1Gi")))
    own = vpa(target(wanted, "1Gi"))
    own = hinted(own, Hint(learning_until=NOW + 60), ["cpu"]) if learning else own
    own = replace(own, metadata=replace(own.metadata, namespace=namespace, name=name))
    goals = Goals(own, [sized], around(), OPTIONS, NOW)
    return Assessment(own, [sized], [], [], None, None, goals, Liveness("running"))


FLEET = [
    workload("bank", "grown", "1", "1500m", "1500m"),
    workload("shop", "half-way", "3", "2", "500m"),
    workload("shop", "new", "1", "5", "6", learning=True),
    workload("zoo", "done", "3", "1", "1"),
]
ACCOUNTS = {
    "bank": Account(NOW - 7200, NOW, {"cpu": -1000}, kills=1, rescues=2),
    "shop": Account(NOW - 3600, NOW, {"cpu": 5000, "memory": 100 * GIB}, {"cpu": -4000}, undone_shrinks=1),
}


def fleet_status():
    return summarize(FLEET, {}, PRICES, [], NOW, ACCOUNTS.get)
