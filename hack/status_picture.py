"""Runs podfit on made-up workloads in the sandbox, and saves the top of its report as docs/status.png."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
from PIL import Image

from hack import REPOSITORY
from podfit.sandbox import objects
from podfit.sandbox.cluster import open_sandbox
from podfit.sandbox.component import Component, webhook_flags
from podfit.sandbox.namespace import Namespace
from podfit.status.figures import Status
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.tuning import MIB, Tuning
from vpa_core.kube import kinds


class Workload(NamedTuple):
    namespace: str
    name: str
    mode: str
    replicas: int
    cpu: str
    memory: str
    used_millicores: int
    used_mib: int
    hours_of_history: int
    ends_as: str


WORKLOADS = (
    Workload("shop", "web", "InPlace", 4, "2/4", "4Gi/6Gi", 600, 1400, 200, "settled"),
    Workload("shop", "search", "InPlace", 2, "500m", "6Gi/8Gi", 800, 2500, 200, "settled"),
    Workload("shop", "reviews", "InPlace", 2, "1/2", "2Gi/3Gi", 180, 500, 5, "learning"),
    Workload("payments", "api", "InPlace", 3, "1500m/3", "2Gi/4Gi", 450, 900, 340, "settled"),
    Workload("payments", "ledger", "InPlace", 2, "2/4", "4Gi/8Gi", 1100, 2600, 340, "paused"),
    Workload("analytics", "import", "Off", 2, "3/4", "8Gi/12Gi", 1200, 4200, 100, "advisory"),
)
PAUSE = {"podfit/paused": "true", "podfit/pause-reason": "year-end close"}
PRICES = ("--cpu-price=0.035", "--memory-price=0.005")
WIDTH, HEIGHT = 1140, 890
TIMEOUT_SECONDS = 240
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
)


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        sys.exit("The picture needs chromium on the path.")
    with tempfile.TemporaryDirectory() as folder:
        page, shot = Path(folder, "status.html"), Path(folder, "status.png")
        asyncio.run(_write_report(page))
        flags = [f"--user-data-dir={folder}/profile", f"--window-size={WIDTH},{HEIGHT}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [chromium, *CHROMIUM_FLAGS, *flags, f"--screenshot={shot}", page.as_uri()]
        subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS)
        with Image.open(shot) as image:
            few_colours = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        few_colours.save(REPOSITORY / "docs/status.png", optimize=True)


async def _write_report(page: Path) -> None:
    async with open_sandbox([objects.node("node-1", cpu="64", memory="256Gi")]) as sandbox:
        for name in {"podfit", *(workload.namespace for workload in WORKLOADS)}:
            await Namespace(sandbox.client, name).create(objects.manifest("v1", "Namespace", name))
        for workload in WORKLOADS:
            await Namespace(sandbox.client, workload.namespace).create(*_manifests(workload))
        flags = [
            "--recommender-interval=5s",
            "--leader-elect",
            *webhook_flags(sandbox.control_plane.credentials),
        ]
        await Component(sandbox.processes, "run", flags, sandbox.kubeconfig, "podfit").ready()
        expected = {workload.name: (workload.ends_as, workload.replicas) for workload in WORKLOADS}
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while True:
                await asyncio.sleep(5)
                status = await _status(sandbox.kubeconfig, page)
                states = {row.vpa: (row.state, row.pods_in_state) for row in status.items}
                if states == expected and all(rollup.past for rollup in status.namespaces):
                    return


async def _status(kubeconfig: Path, page: Path) -> Status:
    command = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "podfit", "status", "-A", f"--kubeconfig={kubeconfig}", *PRICES),
        *("--sort-by=cost-saved", "--output=json", f"--html={page}"),
        stdout=subprocess.PIPE,
    )
    printed, _ = await command.communicate()
    return msgspec.json.decode(printed, type=Status)


def _manifests(workload: Workload) -> list[objects.Json]:
    tuning, end = Tuning(), int(time.time() - 60)
    history = History(tuning)
    for moment in range(end - workload.hours_of_history * 3600, end + 1, 3600):
        history.add_cpu("earlier", moment, workload.used_millicores, minutes=60)
        history.add_memory("earlier", moment, workload.used_mib * MIB, tuning)
    return [
        objects.deployment(
            workload.name,
            objects.container(cpu=workload.cpu, memory=workload.memory),
            replicas=workload.replicas,
            behaviour={"usage": f"cpu={workload.used_millicores}m,memory={workload.used_mib}Mi"},
        ),
        objects.vpa(workload.name, workload.mode, annotations=PAUSE if workload.ends_as == "paused" else {}),
        objects.manifest(
            kinds.CHECKPOINT.api_version,
            kinds.CHECKPOINT.name,
            f"{workload.name}-app",
            spec={"vpaObjectName": workload.name, "containerName": "app"},
            status=msgspec.to_builtins(checkpoint.save(history, end)[0]),
        ),
    ]


if __name__ == "__main__":
    main()
