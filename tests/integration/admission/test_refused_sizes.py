from podfit.sandbox import objects
from tests.support.updater import all_at, deny, manage
from tests.support.waiting import eventually
from tests.support.webhook import start_webhook
from vpa_core.kube import kinds
from vpa_core.kube.client import DRY_RUN


async def test_a_rollout_whose_sized_pods_a_policy_refuses_goes_on_at_the_submitted_size(ns, client, podfit):
    large = objects.pod("large", objects.container(cpu="200m"))
    rule = "object.spec.containers[0].resources.requests.cpu == '100m'"
    await deny(
        ns, "pods", "CREATE", rule, lambda: client.create(kinds.POD.path(ns.name), large, dict, DRY_RUN)
    )
    await manage(ns, mode="Initial", memory=None)
    await start_webhook(podfit, ns)
    await ns.create(objects.deployment("web", replicas=3))
    await eventually(lambda: ns.events("FailedCreate"))
    await all_at(ns, 3, cpu="100m")
    await eventually(lambda: ns.events("SizeRefused"))
