"""Sets of values for the Helm chart, and a release that installs it."""

import json

from hack import REPOSITORY
from hack.chart import CHART
from hack.tools import run_tool

EXAMPLES = REPOSITORY / "deploy/examples"

ANY_CA = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
MONITORED = {
    "containerMetrics": True,
    **{part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboard")},
}
VARIANTS = {
    "default": {},
    "single": {"profile": "single"},
    "one-namespace": {"watchNamespace": "default"},
    "sharded": {"shards": 3, "ignoredNamespaces": ["kube-system", "podfit"]},
    "dry-run": {"dryRun": True, "webhook": {"failurePolicy": "Fail"}},
    "recommender-only": {"updater": {"enabled": False}, "admission": {"enabled": False}},
    "cert-manager": {"certificate": {"source": "cert-manager"}},
    "own-secret": {"certificate": {"source": "secret", "secretName": "mine", "caBundle": ANY_CA}},
    "tuned": {
        "attachByLabel": True,
        "capToNodeSize": True,
        "kubelets": {"insecureTls": True},
        "maxAllowedCpuBoost": 4,
        "featureGates": {"InPlace": False, "NativeSidecar": True},
        "webhook": {"migrateToInPlace": True, "port": 10250},
        "recommender": {"extraArgs": ["--recommender-interval=30s"]},
        "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": ["pull"]},
        "networkPolicy": {
            "enabled": True,
            "metricsFrom": [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}],
            "egress": [{"ports": [{"port": 443}]}],
        },
        "pod": {"labels": {"team": "platform"}, "env": [{"name": "TZ", "value": "UTC"}]},
        "monitoring": MONITORED,
    },
}


def arguments_of(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]["args"]


class Release:
    def __init__(self, kubeconfig, name="podfit", namespace="podfit", helm="helm"):
        self.name = name
        self.namespace = namespace
        self._helm = helm
        self._where = ["--kubeconfig", kubeconfig, "--namespace", namespace]

    async def install(self, values=None, *flags, chart=CHART):
        """Returns the notes."""
        return await self._run("install", values, chart, "--create-namespace", *flags)

    async def upgrade(self, values=None, *flags, chart=CHART):
        return await self._run("upgrade", values, chart, "--reset-values", *flags)

    async def uninstall(self, *, hooks=False):
        """The hook is a Job, which takes time, and a real kubelet."""
        flags = ["--ignore-not-found", f"--no-hooks={not hooks}"]
        await run_tool(self._helm, "uninstall", self.name, *flags, *self._where)

    async def _run(self, command, values, *rest):
        arguments = [command, self.name, *rest, *self._where, "--values=-"]
        return await run_tool(self._helm, *arguments, stdin=json.dumps(values or {}))
