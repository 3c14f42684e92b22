"""Starts the sandbox and podfit, plays the scenes, and prints the counters."""

import asyncio
import contextlib
from collections import Counter

from prometheus_client.samples import Sample
from rich import box
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from podfit.demo import scenes
from podfit.demo.narrator import Narrator
from podfit.demo.stage import NotSeen, Stage
from podfit.sandbox import objects
from podfit.sandbox.cluster import Sandbox, open_sandbox
from podfit.sandbox.component import Component, webhook_flags
from podfit.sandbox.namespace import Namespace
from podfit.sandbox.processes import cancel_on_signals
from vpa_core.failure import Fatal
from vpa_core.kube.errors import ApiError

NAMESPACE = "demo"
INTERRUPTED = 130
HASTE = (
    "--recommender-interval=1s",
    "--confidence-interval-cpu=10s",
    "--confidence-interval-memory=10s",
    f"--in-place-deferred-resize-timeout={scenes.TIMEOUT_SECONDS}s",
    f"--in-place-resize-timeout={scenes.TIMEOUT_SECONDS}s",
    f"--in-place-resize-error-timeout={scenes.TIMEOUT_SECONDS}s",
)
INTRODUCTION = (
    "[bold]Real:[/] etcd, the API server, controllers, scheduler, and podfit's recommender, updater and "
    "webhook.\n[bold]Simulated:[/] the nodes, and what pods use.\n"
    "[bold]Sped up:[/] a sample a second, bounds that narrow in seconds, and fallback timeouts of "
    f"{scenes.TIMEOUT_SECONDS} s."
)
COUNTERS = (
    "podfit_admission_boosted_pods_total",
    "vpa_updater_in_place_updated_pods_total",
    scenes.FAILURES,
    scenes.EVICTIONS,
)


def run_demo(console: Console, version: str, *, keep: bool) -> int:
    console.width = min(console.width, 110) if console.is_terminal else 110
    try:
        return asyncio.run(_demo(console, version, keep=keep))
    except asyncio.CancelledError:
        console.print("\nInterrupted. Everything has been stopped.")
        return INTERRUPTED
    except ApiError as error:
        raise Fatal(f"the sandbox's API server failed: {error}") from error


async def _demo(console: Console, version: str, *, keep: bool) -> int:
    cancel_on_signals()
    console.print(Panel(INTRODUCTION, title="[bold]podfit demo", border_style="cyan", expand=False))
    console.print("Starting Kubernetes ...")
    async with open_sandbox([objects.node("node-1")], version=version) as sandbox:
        namespace = Namespace(sandbox.client, NAMESPACE)
        await namespace.create(objects.manifest("v1", "Namespace", NAMESPACE))
        await namespace.behave(window_seconds=1)
        with console.status("Starting podfit"):
            flags = [*HASTE, *webhook_flags(sandbox.control_plane.credentials)]
            podfit = Component(sandbox.processes, "run", flags, sandbox.kubeconfig, NAMESPACE)
            await podfit.ready()
        status = await _play(console, namespace, podfit)
        if keep:
            await _stay_up(console, sandbox, podfit)
        return status


async def _play(console: Console, namespace: Namespace, podfit: Component) -> int:
    narrator = Narrator(console, namespace)
    failure = None
    async with asyncio.TaskGroup() as tasks:
        narrating = tasks.create_task(narrator.run())
        try:
            await scenes.play(Stage(namespace, podfit, narrator))
        except (NotSeen, ApiError) as error:
            failure = error
        narrating.cancel()
    if failure:
        console.print(Text(f"\n✗ {failure}", "bold red"), "\npodfit's last log lines:")
        console.print(Text("\n".join(podfit.log.splitlines()[-20:]), "dim"), soft_wrap=True)
        return 1
    console.print("\n[bold]The counters[/], from podfit's /metrics", _counters(await podfit.samples()))
    console.print("[bold green]✓ Every step was seen.")
    return 0


def _counters(samples: list[Sample]) -> Table:
    totals: Counter[tuple[str, str]] = Counter()
    for sample in samples:
        if sample.name in COUNTERS:
            totals[sample.name, sample.labels.get("reason", "")] += int(sample.value)
    table = Table("metric", "reason", "count", box=box.SIMPLE_HEAD)
    table.columns[-1].justify = "right"
    for name, reason in sorted(+totals, key=lambda series: COUNTERS.index(series[0])):
        table.add_row(name, reason, str(totals[name, reason]))
    return table


async def _stay_up(console: Console, sandbox: Sandbox, podfit: Component) -> None:
    lines = (
        "\nThe cluster stays up until you press Ctrl-C. In another terminal:\n",
        f"  export KUBECONFIG={sandbox.kubeconfig}",
        f"  {sandbox.control_plane.kubectl} -n {NAMESPACE} get vpa,pods",
        f"  curl {podfit.url}/metrics",
        f"  tail -f {podfit.log_path}",
    )
    console.print(Text("\n".join(lines)), soft_wrap=True)
    with contextlib.suppress(asyncio.CancelledError):
        await sandbox.control_plane.supervise()
