"""etcd, the API server, the controller manager and the scheduler, as child processes on loopback."""

import asyncio
import json
import os
import shutil
import ssl
import subprocess
from collections.abc import Mapping
from pathlib import Path

import aiohttp

from podfit.sandbox import SandboxError
from podfit.sandbox.credentials import Credentials
from podfit.sandbox.processes import ProcessGroup, free_port

START_TIMEOUT_SECONDS = 180

# There is no node lifecycle controller, so simulated nodes need no heartbeat.
CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "horizontal-pod-autoscaler-controller",
    "job-controller",
    "namespace-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "resourcequota-controller",
    "statefulset-controller",
)
CLIENT_FLAGS = {"leader-elect": "false", "secure-port": 0, "kube-api-qps": 500, "kube-api-burst": 1000}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "verbs": ["get", "list", "watch"]},
        {"level": "Request", "resources": [{"group": "", "resources": ["pods/resize", "pods/status"]}]},
        {"level": "Metadata"},
    ],
}


class ControlPlane:
    def __init__(self, processes: ProcessGroup, binaries: Path, audit_log: Path | None = None) -> None:
        self._processes = processes
        self._binaries = binaries
        self._audit_log = audit_log
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._port, self._etcd_port, self._etcd_peer_port = free_port(), free_port(), free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.credentials = Credentials(processes.directory)
        self.kubeconfig = self.credentials.admin_kubeconfig(self.url)

    async def start_api_server(self) -> None:
        if "etcd" not in self._running:
            self._start("etcd", self._etcd_flags())
        self._start("kube-apiserver", self._api_server_flags())
        await self._wait_until_ready()

    def stop_api_server(self) -> None:
        """Kills it, as a crash would. `start_api_server` brings it back with its port and its data."""
        server = self._running.pop("kube-apiserver")
        server.kill()
        server.wait()

    def start_controllers(self) -> None:
        flags = {"kubeconfig": self.kubeconfig, **CLIENT_FLAGS}
        controllers = {"controllers": ",".join(CONTROLLERS), "horizontal-pod-autoscaler-sync-period": "1s"}
        self._start("kube-controller-manager", flags | controllers)
        self._start("kube-scheduler", flags)

    async def supervise(self) -> None:
        """Runs until cancelled, or until one of the programs dies."""
        while True:
            self._check_alive()
            await asyncio.sleep(1)

    @property
    def kubectl(self) -> str:
        """The one that came with the servers, if any did."""
        return shutil.which("kubectl", path=self._binaries) or "kubectl"

    def _check_alive(self) -> None:
        for program, process in self._running.items():
            if process.poll() is not None:
                tail = self._processes.log_tail(program)
                raise SandboxError(f"{program} exited with status {process.returncode}:\n{tail}")

    def _start(self, program: str, flags: Mapping[str, object]) -> None:
        command = [str(self._binaries / program), *(f"--{name}={value}" for name, value in flags.items())]
        # A lazier garbage collector saves CPU; etcd 3.4 wants to be told that Arm is meant.
        environment = {"GOGC": os.environ.get("GOGC", "200")}
        if os.uname().machine in ("aarch64", "arm64"):
            environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        self._running[program] = self._processes.start(program, command, environment)

    async def _wait_until_ready(self) -> None:
        trust = ssl.create_default_context(cafile=self.credentials.ca_file)
        deadline = asyncio.get_running_loop().time() + START_TIMEOUT_SECONDS
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as session:
            while asyncio.get_running_loop().time() < deadline:
                self._check_alive()
                try:
                    async with session.get(f"{self.url}/readyz", ssl=trust) as response:
                        if response.ok:
                            return
                except (aiohttp.ClientError, TimeoutError):
                    pass
                await asyncio.sleep(0.1)
        tail = self._processes.log_tail("kube-apiserver")
        raise SandboxError(f"kube-apiserver was not ready after {START_TIMEOUT_SECONDS} s:\n{tail}")

    def _etcd_flags(self) -> dict[str, object]:
        return {
            "data-dir": "etcd",
            "unsafe-no-fsync": "true",
            "quota-backend-bytes": 8 * 2**30,
            "listen-client-urls": f"https://127.0.0.1:{self._etcd_port}",
            "advertise-client-urls": f"https://127.0.0.1:{self._etcd_port}",
            "listen-peer-urls": f"https://127.0.0.1:{self._etcd_peer_port}",
            "enable-grpc-gateway": "false",
            # Other users of this machine can reach loopback too, so both ports want a certificate.
            **self._etcd_tls_flags(""),
            **self._etcd_tls_flags("peer-"),
        }

    def _etcd_tls_flags(self, prefix: str) -> dict[str, object]:
        return {
            f"{prefix}cert-file": self.credentials.cert_file,
            f"{prefix}key-file": self.credentials.key_file,
            f"{prefix}trusted-ca-file": self.credentials.ca_file,
            f"{prefix}client-cert-auth": "true",
        }

    def _api_server_flags(self) -> dict[str, object]:
        credentials = self.credentials
        etcd_client = credentials.user("kube-apiserver")
        flags: dict[str, object] = {
            "etcd-servers": f"https://127.0.0.1:{self._etcd_port}",
            "etcd-cafile": credentials.ca_file,
            "etcd-certfile": credentials.write("etcd-client.crt", etcd_client.certificate),
            "etcd-keyfile": credentials.write("etcd-client.key", etcd_client.key),
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "tls-cert-file": credentials.cert_file,
            "tls-private-key-file": credentials.key_file,
            "client-ca-file": credentials.ca_file,
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": credentials.cert_file,
            "service-account-signing-key-file": credentials.key_file,
            # Each of these waits for a controller that is not run.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "feature-gates": self._feature_gates(),
            "profiling": "false",
        }
        if self._audit_log:
            flags["audit-log-path"] = self._audit_log.absolute()
            flags["audit-log-maxsize"] = 10_000
            flags["audit-policy-file"] = credentials.write("audit.json", json.dumps(AUDIT_POLICY).encode())
        return flags

    def _feature_gates(self) -> str:
        """Turns off what etcd 3.4.16 cannot serve. A gate that the server does not know would be fatal."""
        usage = subprocess.run([self._binaries / "kube-apiserver", "--help"], capture_output=True, text=True)
        gates = ("WatchList", "SizeBasedListCostEstimate")
        return ",".join(f"{gate}=false" for gate in gates if f"{gate}=" in usage.stdout)
