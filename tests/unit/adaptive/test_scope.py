"""Where the adaptive algorithm applies, and what its condition says."""

import pytest

from recommender.estimators import protocol
from recommender.estimators.adaptive.condition import condition
from recommender.estimators.adaptive.scope import Exclusion, exclusions
from recommender.history.oom import Kill
from recommender.history.tuning import MIB, Tuning
from tests.support.adaptive import DAY, HOUR, MINUTE, Workload, office_hours
from tests.support.plans import pod, vpa
from vpa_core.api.meta import Condition
from vpa_core.api.neighbours import Hpa, HpaMetric, HpaSpec, MetricTarget, ResourceMetric
from vpa_core.api.quantity import CPU, MEMORY
from vpa_core.policy.resolve import DEFAULTS


def reasons(the_vpa, *pods, workload=None, version=(1, 34), hpas=()):
    workload = workload or Workload()
    given = protocol.Workload(
        vpa=the_vpa,
        policy=DEFAULTS,
        pods=pods,
        hpas=hpas,
        server_version=version,
        histories=workload.histories,
        rules=workload.rules,
    )
    found = exclusions(given, workload.now)
    return {resource: exclusion.reason for resource, exclusion in found.items()}


def both(reason):
    return {CPU: reason, MEMORY: reason}


@pytest.mark.parametrize(
    ("mode", "pods", "expected"),
    [
        ("InPlace", [pod()], {}),
        ("InPlaceOrRecreate", [pod(cpu="100m/100m")], {}),
        ("Recreate", [pod()], both("NotInPlace")),
        ("Initial", [pod()], both("NotInPlace")),
        ("Off", [pod()], both("NotInPlace")),
        ("InPlace", [pod(deleted=True)], both("NoPods")),
        ("InPlace", [pod(), pod(cpu="1/1", memory="1Gi/1Gi")], both("NotBurstable")),
        ("InPlace", [pod(cpu=None, memory=None)], both("NotBurstable")),
        ("InPlace", [pod(os={"name": "windows"})], both("CannotResize")),
        ("InPlace", [pod(), pod(restart_for=["memory"])], {MEMORY: "ResizeRestarts"}),
        ("InPlace", [pod(restart_for=["cpu"])], {CPU: "ResizeRestarts"}),
        ("InPlace", [pod(), pod(restart_for=["cpu"], deleted=True)], {}),
    ],
)
def test_what_keeps_the_classic_numbers(mode, pods, expected):
    assert reasons(vpa(mode), *pods) == expected


def test_so_do_old_servers_pod_level_resources_and_a_rival_hpa():
    assert reasons(vpa(), pod(), version=(1, 32)) == both("CannotResize")
    shared = pod(resources={"limits": {"cpu": "1"}})
    assert reasons(vpa(), shared, version=(1, 36)) == both("PodLevelResources")
    cpu = ResourceMetric(CPU, target=MetricTarget("Utilization", 50))
    hpas = [Hpa(spec=HpaSpec(metrics=(HpaMetric(cpu),)))]
    assert reasons(vpa(), pod(), hpas=hpas) == {CPU: "HPAConflict"}
    assert (
        reasons(vpa(policies=[{"containerName": "*", "controlledResources": [MEMORY]}]), pod(), hpas=hpas)
        == {}
    )


def test_memory_is_classic_for_eight_days_after_a_kill():
    workload = Workload().run(HOUR, cpu=100)
    workload.histories["app"].add_kill(Kill("pod-0", "uid", workload.now, request=500 * MIB), Tuning())
    workload.time += 7 * DAY
    assert reasons(vpa(), pod(), workload=workload) == {MEMORY: "OOMKilled"}
    workload.time += 2 * DAY
    assert reasons(vpa(), pod(), workload=workload) == {}


def described(workload, excluded=None):
    return condition(workload.published(), workload.histories, excluded or {})


def test_each_target_is_explained_in_a_sentence():
    workload = Workload().run(2 * DAY + 9 * HOUR - 5 * MINUTE, cpu=office_hours)
    assert described(workload) == Condition(
        "Adaptive",
        "True",
        "CPUAndMemory",
        "Container app gets 2103m of CPU: use reached 2000m at this time on each of the last two days, "
        "plus 5% headroom. Container app gets 520Mi of memory: its recent daily peaks come to 500Mi, "
        "plus 4% headroom.",
    )


def test_the_pod_minimum_and_caps_are_named():
    workload = Workload(max_allowed={CPU: 300}).run(HOUR, cpu=900, memory=10 * MIB)
    cpu, memory = described(workload).message.split(". ")
    assert cpu.startswith("Container app gets 300m of CPU: 900m is expected")
    assert cpu.endswith(", held to maxAllowed")
    assert memory == "Container app gets 250Mi of memory: that is its share of the pod minimum."


def test_the_condition_is_false_where_nothing_is_moved():
    excluded = dict.fromkeys((CPU, MEMORY), Exclusion("NotInPlace", "so it is"))
    assert described(Workload(resources=[]).run(HOUR, cpu=100), excluded) == Condition(
        "Adaptive", "False", "NotInPlace", "The classic numbers stand: so it is."
    )
    assert described(Workload()).reason == "NoSamples"
