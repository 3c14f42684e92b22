"""One soak: real processes on a control plane of their own, behind the fault proxy."""

import asyncio
import contextlib
import shutil
import signal
import time
from collections import Counter
from random import Random
from unittest import mock

import aiohttp

from podfit.sandbox import control_plane
from podfit.sandbox.cluster import open_sandbox
from podfit.sandbox.component import Component, webhook_flags
from tests.soak import checks
from tests.soak.fleet import create_fleet, keep_changing, nodes_for, plan_fleet
from tests.soak.record import AUDIT_RULES, FinalState, Record, read_audit_log
from tests.support.proxy import WATCH_FAULTS, FaultProxy
from tests.support.waiting import eventually
from vpa_core.api.codec import decode
from vpa_core.api.pod import Pod
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds

FAULT_CHANCE = 0.1
RECOVERY_SECONDS = 60
# Longer than the updater's pause after an eviction whose replacement missed the webhook.
SETTLE_SECONDS = 900
RECOMMENDER = ("--recommender-interval=5s", "--checkpoints-interval=1m", "--checkpoints-gc-interval=5s")
# With the default Lease, a machine that is short of CPU deposes each leader before it gets to work.
LEASE = ("--leader-elect-lease-duration=30s", "--leader-elect-renew-deadline=25s")
# By default a resize that restarts nothing needs no budget, which would leave only evictions to check.
BUDGETED_RESIZES = "--in-place-skip-disruption-budget=false"
SHORT_WAITS = ("--shrink-trial-period=2s", "--futile-eviction-pause=15s", "--first-shrinks-per-minute=0")
UPDATER = ("--leader-elect", *LEASE, BUDGETED_RESIZES, *SHORT_WAITS)


class Soak:
    def __init__(self, directory, workloads, rounds, seed):
        self._directory = directory
        self._rounds = rounds
        self._seed = seed
        self._random = Random(seed)
        self._fleet = plan_fleet(workloads, self._random)
        self._faults = Counter()
        self._after_crashes = []
        self._components = {}

    async def run(self):
        audit_log = self._directory / "audit.log"
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(mock.patch.dict(control_plane.AUDIT_POLICY, rules=AUDIT_RULES))
            sandbox = open_sandbox(nodes_for(self._fleet), audit_log=audit_log)
            self._sandbox = await stack.enter_async_context(sandbox)
            proxy = FaultProxy(self._sandbox.kubeconfig, self._directory, self._seed)
            self._proxy = await stack.enter_async_context(proxy)
            stack.callback(self._keep_logs)
            self._start_components()
            async with asyncio.TaskGroup() as tasks:
                restarting = tasks.create_task(self._restart_exited())
                await create_fleet(self._sandbox.client, self._fleet)
                await eventually(self._is_settled, SETTLE_SECONDS)
                began = time.time()
                await self._inflict_faults()
                healed = time.time()
                # If it never settles, the checks say what is left.
                with contextlib.suppress(AssertionError):
                    await eventually(lambda: self._is_settled(healed), SETTLE_SECONDS)
                restarting.cancel()
            return Record(
                fleet=self._fleet,
                final=await self._read_state(),
                began=began,
                healed=healed,
                settled=time.time(),
                writes=read_audit_log(audit_log, self._after_crashes),
                faults=self._faults + Counter({f"proxy {f}": n for f, n in self._proxy.injected.items()}),
                logs={name: component.log for name, component in self._components.items()},
            )

    def _start_components(self):
        sandbox = self._sandbox
        for name, command, flags in (
            ("admission", "admission", webhook_flags(sandbox.control_plane.credentials)),
            ("recommender", "recommender", RECOMMENDER),
            ("updater-1", "updater", UPDATER),
            ("updater-2", "updater", UPDATER),
        ):
            kubeconfig = self._proxy.kubeconfig
            self._components[name] = Component(sandbox.processes, command, flags, kubeconfig, "kube-system")

    def _keep_logs(self):
        for name, component in self._components.items():
            shutil.copy(component.log_path, self._directory / f"{name}.log")

    async def _restart_exited(self):
        """As a kubelet would. An updater that has lost its Lease exits by itself."""
        while True:
            await asyncio.sleep(1)
            for component in self._components.values():
                if component.process.poll() is not None:
                    component.start()

    async def _inflict_faults(self):
        """Each round deals every kind of blow once, in a random order."""
        blows = [(self._kill, name) for name in ("admission", "recommender", "updater")]
        blows += [(self._break_watches, fault) for fault in WATCH_FAULTS]
        blows.append((self._crash_api_server, 2))
        is_over = asyncio.Event()
        self._proxy.inject_at_random(FAULT_CHANCE)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_changing(self._sandbox.client, self._fleet, Random(self._seed), is_over))
            for _ in range(self._rounds):
                for blow, argument in self._random.sample(blows, len(blows)):
                    await blow(argument)
                    await asyncio.sleep(self._random.uniform(4, 10))
                    # Blows to components that are still down would test nothing.
                    with contextlib.suppress(AssertionError):
                        await eventually(self._are_all_working, RECOVERY_SECONDS)
            is_over.set()
        self._proxy.heal()

    async def _are_all_working(self):
        await asyncio.sleep(1)
        active = 0
        for component in self._components.values():
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                active += await component.metric("podfit_component_active")
        return active == 3

    async def _kill(self, command):
        """Of the two updaters, the one that has taken the Lease most recently."""
        replicas = [component for name, component in self._components.items() if name.startswith(command)]
        max(replicas, key=_last_start).process.send_signal(signal.SIGKILL)
        self._faults[f"SIGKILL {command}"] += 1

    async def _break_watches(self, fault):
        self._faults[f"open watches {fault}"] += self._proxy.break_watches(fault)

    async def _crash_api_server(self, down_seconds):
        """It may die between a write and its audit line, so the pods are listed once it is back."""
        crashed = time.time()
        await self._sandbox.restart_api_server(down_seconds)
        self._after_crashes.append((crashed, await self._list(kinds.POD, dict)))
        self._faults["SIGKILL API server"] += 1

    async def _is_settled(self, since=0.0):
        await asyncio.sleep(len(self._fleet) / 20)
        state = await self._read_state()
        assert not (left := checks.unconverged(self._fleet, state) + checks.boosts_left(state)), left[:5]
        assert not (behind := checks.checkpoints_behind(self._fleet, state, since)), behind[:5]
        return True

    async def _read_state(self):
        """A crash during a deletion leaves a finished pod, and the sandbox does not collect those."""
        return FinalState(
            pods=[pod for pod in await self._list(kinds.POD, Pod) if not pod.is_finished],
            vpas=await self._list(kinds.VPA, Vpa),
            checkpoints=await self._list(kinds.CHECKPOINT, dict),
        )

    async def _list(self, kind, model):
        pages = self._sandbox.client.pages(kind.path())
        return [decode(item, model) async for page in pages for item in page.items or ()]


def _last_start(component):
    """Log lines begin with their time."""
    return max((line for line in component.log.splitlines() if " Started " in line), default="")
