"""The soak's workloads, and what their owners do to them while the faults go on."""

import asyncio
from dataclasses import dataclass

from podfit.sandbox import objects
from podfit.sandbox.namespace import Namespace
from tests.support.recommender import upstream_checkpoint
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError

NAMESPACES = 4
MILLICORES = (150, 200, 300, 400, 500)
MEBIBYTES = (150, 200, 300)
USED_MILLICORES, USED_MEBIBYTES = 50, 50
STYLES = {
    "resized": "InPlaceOrRecreate",
    "boosted": "InPlaceOrRecreate",
    "infeasible": "InPlaceOrRecreate",  # its kubelet refuses every resize
    "never-evicted": "InPlace",
    "recreated": "Recreate",
}


@dataclass
class Workload:
    namespace: str
    name: str
    style: str
    replicas: int
    cpu: int = 100
    mebibytes: int = 100
    retargets: int = 0
    rollouts: int = 0

    @property
    def target(self):
        return {"cpu": self.cpu, "memory": self.mebibytes * 2**20}

    def policy(self):
        """Pins the recommendation, so the real recommender moves it and the right end state is known."""
        size = {"cpu": f"{self.cpu}m", "memory": f"{self.mebibytes}Mi"}
        return {"containerName": "app", "minAllowed": size, "maxAllowed": size}

    def manifests(self):
        usage = f"cpu={USED_MILLICORES}m,memory={USED_MEBIBYTES}Mi"
        behaviour = {"usage": usage, "ready_seconds": 2, "resize_seconds": 1}
        if self.style == "infeasible":
            behaviour["resize"] = "infeasible"
        app = objects.container(cpu="100m/200m")
        deployment = objects.deployment(self.name, app, replicas=self.replicas, behaviour=behaviour)
        deployment["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        boost = {"startupBoost": objects.boost(3, seconds=5)} if self.style == "boosted" else {}
        vpa = objects.vpa(self.name, STYLES[self.style], policies=[self.policy()], **boost)
        # A past of higher use would keep the CPU limit from following the request down.
        history = upstream_checkpoint(self.name, cpu=USED_MILLICORES, memory=USED_MEBIBYTES * 2**20, days=1)
        return vpa, history, deployment


def plan_fleet(count, random):
    styles = [list(STYLES)[number % len(STYLES)] for number in range(count)]
    return [
        Workload(f"soak-{number % NAMESPACES}", f"{style}-{number}", style, random.randint(2, 4))
        for number, style in enumerate(styles)
    ]


def nodes_for(fleet):
    """Roomy, so that no resize is ever deferred."""
    return [objects.node(f"node-{number}", "256", "512Gi") for number in range(2 + len(fleet) // 15)]


async def create_fleet(client, fleet):
    for name in sorted({workload.namespace for workload in fleet}):
        await Namespace(client, name).create(objects.manifest("v1", "Namespace", name))
    for workload in fleet:
        await Namespace(client, workload.namespace).create(*workload.manifests())


async def keep_changing(client, fleet, random, until):
    """Goes round the fleet about once a minute: a new target for each, and a rollout for some."""
    while True:
        for workload in random.sample(fleet, len(fleet)):
            if until.is_set():
                return
            home = Namespace(client, workload.namespace)
            await _retarget(home, workload, random)
            if random.random() < (0.7 if workload.style == "boosted" else 0.2):
                await _roll_out(home, workload)
            await asyncio.sleep(60 / len(fleet))


async def _retarget(home, workload, random):
    workload.cpu = random.choice([size for size in MILLICORES if size != workload.cpu])
    workload.mebibytes = random.choice(MEBIBYTES)
    workload.retargets += 1
    await _insist(home, kinds.VPA, workload, {"resourcePolicy": {"containerPolicies": [workload.policy()]}})


async def _roll_out(home, workload):
    workload.rollouts += 1
    revision = {"annotations": {"revision": str(workload.rollouts)}}
    await _insist(home, kinds.DEPLOYMENT, workload, {"template": {"metadata": revision}})


async def _insist(home, kind, workload, spec):
    """An API server that has only just started may answer 404 for a custom kind."""
    while True:
        try:
            return await home.patch(kind, workload.name, {"spec": spec})
        except ApiError as error:
            if not (error.is_transient or error.is_not_found):
                raise
        await asyncio.sleep(0.5)
