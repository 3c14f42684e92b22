import copy
import math

import pytest

from podfit.sandbox import objects
from podfit.sandbox.behaviour import annotations, read_behaviour
from podfit.sandbox.kubelet import RESIZE_IN_PROGRESS, RESIZE_PENDING, Room, SimulatedPod
from podfit.sandbox.objects import container

GIB = 2**30
NODE = {"cpu": 4000, "memory": 8 * GIB}


class Bench:
    """One pod on a node with one CPU free, with the API server's part played by hand."""

    def __init__(self, *containers, **options):
        self.pod = objects.pod("web", *containers, **options)
        self.pod["metadata"]["generation"] = 1
        self.room = Room(NODE, {"cpu": 1000, "memory": GIB})
        self.now = 1_000_000.0
        self.kubelet = SimulatedPod(self.pod, self.room, self.now)
        self.sync()

    def sync(self):
        behaviour = read_behaviour(self.pod["metadata"]["annotations"])
        self.kubelet.sync(copy.deepcopy(self.pod), behaviour, self.room, self.now)
        self.pod["status"] = self.kubelet.status(self.now)

    def wait(self, seconds):
        """Syncs only at the moments that the kubelet asks for."""
        end = self.now + seconds
        while (moment := self.kubelet.next_change(self.now)) <= end:
            self.now = moment
            self.sync()
        self.now = end

    def resize(self, field="containers", **size):
        self.pod["spec"][field][0]["resources"] = container(**size)["resources"]
        self.pod["metadata"]["generation"] += 1
        self.sync()

    def behave(self, **settings):
        self.pod["metadata"]["annotations"].update(annotations(**settings))
        self.sync()

    def condition(self, kind):
        return next((c for c in self.pod["status"]["conditions"] if c["type"] == kind), None)

    @property
    def app(self):
        return self.pod["status"]["containerStatuses"][0]

    @property
    def ready(self):
        return self.condition("Ready")["status"] == "True"


@pytest.mark.parametrize(
    ("cpu", "reason", "actual"),
    [("1", None, "1"), ("1001m", "Deferred", "100m"), ("5", "Infeasible", "100m")],
)
def test_resize_is_answered_by_the_room_on_the_node(cpu, reason, actual):
    bench = Bench()
    bench.resize(cpu=cpu)
    assert (bench.condition(RESIZE_PENDING) or {}).get("reason") == reason
    assert bench.app["resources"]["requests"]["cpu"] == bench.app["allocatedResources"]["cpu"] == actual
    assert (bench.app["restartCount"], bench.pod["status"]["observedGeneration"]) == (0, 2)


def test_deferred_keeps_its_clock_until_the_reason_changes():
    bench = Bench()
    bench.resize(cpu="2")
    first = bench.condition(RESIZE_PENDING)
    bench.wait(10)
    bench.resize(cpu="3")
    second = bench.condition(RESIZE_PENDING)
    assert second["lastTransitionTime"] == first["lastTransitionTime"] < second["lastProbeTime"]
    assert second["observedGeneration"] == 3
    bench.resize(cpu="9")
    assert bench.condition(RESIZE_PENDING)["lastTransitionTime"] > first["lastTransitionTime"]
    bench.resize(cpu="100m")
    assert bench.condition(RESIZE_PENDING) is None


def test_a_sync_with_no_news_changes_nothing():
    bench = Bench()
    bench.resize(cpu="2")
    before = copy.deepcopy(bench.pod["status"])
    bench.wait(60)
    bench.sync()
    assert bench.pod["status"] == before
    assert bench.kubelet.next_change(bench.now) == math.inf


def test_memory_limit_below_use_is_stuck_until_use_falls():
    bench = Bench(container(memory="200Mi/200Mi"), behaviour={"usage": "memory=150Mi"})
    bench.resize(memory="100Mi/100Mi")
    assert "reason" not in bench.condition(RESIZE_IN_PROGRESS)
    assert bench.app["allocatedResources"]["memory"] == "100Mi"
    assert bench.app["resources"]["limits"]["memory"] == "200Mi"
    bench.wait(5)
    assert bench.condition(RESIZE_IN_PROGRESS)["reason"] == "Error"
    bench.behave(usage="memory=50Mi")
    assert bench.condition(RESIZE_IN_PROGRESS) is None


@pytest.mark.parametrize(("size", "restarts"), [({"cpu": "200m"}, 0), ({"memory": "200Mi"}, 1)])
def test_restart_policy_applies_to_its_own_resource(size, restarts):
    bench = Bench(container(restart_for=["memory"]))
    bench.resize(**size)
    assert bench.app["restartCount"] == restarts
    assert bench.app["lastState"].get("terminated", {}).get("reason") == ("Error" if restarts else None)


@pytest.mark.parametrize(("stale", "recovers"), [(True, False), (False, True)])
def test_more_memory_ends_a_crash_loop_only_without_the_cgroup_fault(stale, recovers):
    bench = Bench(container(memory="100Mi/100Mi"), behaviour={"usage": "memory=150Mi", "stale_cgroup": stale})
    bench.wait(8)
    assert bench.app["lastState"]["terminated"]["reason"] == "OOMKilled"
    assert (bench.app["restartCount"], bench.ready) == (2, False)
    bench.resize(memory="300Mi/300Mi")
    assert bench.app["resources"]["limits"]["memory"] == "300Mi"
    assert bench.condition(RESIZE_IN_PROGRESS) is None
    bench.wait(1)
    assert bench.kubelet.usage(bench.now)["app"]["memory"] == (150 if recovers else 100) * 2**20
    bench.wait(30)
    assert bench.ready == recovers
    assert (bench.app["restartCount"] == 3) == recovers


@pytest.mark.parametrize(
    ("behaviour", "expected"),
    [
        ({}, [True] * 4),
        ({"ready_seconds": 3}, [False, False, True, True]),
        ({"ready_seconds": "never"}, [False] * 4),
        ({"flap_seconds": 2}, [True, False, True, False]),
    ],
)
def test_readiness_every_two_seconds(behaviour, expected):
    bench = Bench(behaviour=behaviour)
    seen = []
    for _ in expected:
        seen.append(bench.ready)
        bench.wait(2)
    assert seen == expected


def test_sidecar_takes_room_is_resized_and_ends_with_its_job():
    sidecar = container("proxy", restartPolicy="Always")
    bench = Bench(initContainers=[sidecar], restartPolicy="Never", behaviour={"run_seconds": 5})
    bench.resize("initContainers", cpu="300m")
    assert bench.pod["status"]["initContainerStatuses"][0]["resources"]["requests"]["cpu"] == "300m"
    assert bench.kubelet.reserved()["cpu"] == 400
    bench.wait(5)
    assert (bench.pod["status"]["phase"], bench.kubelet.reserved()) == ("Succeeded", {})


def test_stopping_is_bounded_by_the_grace_period():
    bench = Bench(behaviour={"stop_seconds": "never"})
    bench.pod["metadata"] |= {"deletionTimestamp": "soon", "deletionGracePeriodSeconds": 30}
    bench.sync()
    bench.wait(29)
    assert not bench.kubelet.finished
    bench.wait(1)
    assert bench.kubelet.finished


def test_a_pod_that_does_not_fit_is_rejected():
    assert Bench(container(cpu="2")).pod["status"]["reason"] == "OutOfcpu"


def test_cpu_use_is_throttled_at_the_limit():
    bench = Bench(container(cpu="100m/200m"), behaviour={"usage": "cpu=1,memory=1Ki"})
    assert bench.kubelet.usage(bench.now) == {"app": {"cpu": 200, "memory": 1024}}


@pytest.mark.parametrize(
    "setting", [{"usage": "gpu=1"}, {"usage": "cpu=x"}, {"resize": "no"}, {"redy": 1}, {"stop_seconds": -1}]
)
def test_a_bad_annotation_is_named(setting):
    with pytest.raises(ValueError, match=r"annotation sandbox\.podfit/"):
        annotations(**setting)
