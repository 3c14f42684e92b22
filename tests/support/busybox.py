"""Containers that do real work on a real kubelet."""

import os

from podfit.sandbox import objects
from vpa_core.kube import kinds

IMAGE = os.environ.get("PODFIT_E2E_IMAGE", objects.IMAGE)

IDLE = "exec sleep 86400"
# Prints its own CPU quota, in microseconds per 100 ms, from cgroup v2 or v1.
REPORT_QUOTA = (
    "while true; do cat /sys/fs/cgroup/cpu.max 2>/dev/null || cat /sys/fs/cgroup/cpu/cpu.cfs_quota_us;"
    " sleep 0.5; done"
)
BUSY = f"while true; do :; done & {REPORT_QUOTA}"


def hold_memory(mebibytes):
    """dd fills its buffer, then blocks on a pipe that nobody reads."""
    return f"mkfifo /tmp/full; exec 3<>/tmp/full; exec dd if=/dev/zero of=/tmp/full bs={mebibytes}M count=1"


def busybox(script=IDLE, name="app", **options):
    command = ["sh", "-c", script]
    return objects.container(name, image=IMAGE, imagePullPolicy="IfNotPresent", command=command, **options)


def pod_on(node, name, *containers, **options):
    return objects.pod(
        name, *containers, nodeName=node["metadata"]["name"], terminationGracePeriodSeconds=1, **options
    )


async def cgroup_millicores(ns, pod):
    """The CPU limit as a container running REPORT_QUOTA last saw it."""
    path = kinds.POD.path(ns.name, pod.metadata.name, "log")
    line = await ns.client.request("GET", path, params={"tailLines": "1"})
    return int(line.split()[0]) // 100
