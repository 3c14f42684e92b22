"""Runs podfit's commands for people in the test's process, and makes users with few rights."""

import asyncio
import json
from typing import NamedTuple

import yaml

from podfit import cli
from podfit.sandbox import objects
from vpa_core.kube.kinds import Kind

RBAC = "rbac.authorization.k8s.io"
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")


class Answer(NamedTuple):
    status: int
    out: str
    err: str


class Commands:
    """`await commands("status")` runs `podfit status -n NAMESPACE`."""

    def __init__(self, ns, kubeconfig, capsys):
        self._ns = ns
        self._capsys = capsys
        self.kubeconfig = kubeconfig

    async def __call__(self, command, *arguments):
        self._capsys.readouterr()
        line = [command, f"--kubeconfig={self.kubeconfig}", "-n", self._ns.name, *arguments]
        status = await asyncio.to_thread(cli.main, line)
        return Answer(status, *self._capsys.readouterr())

    async def data(self, command, *arguments):
        answer = await self(command, "-o", "json", *arguments)
        assert answer.out, answer
        return json.loads(answer.out)


async def reader_kubeconfig(ns, kubeconfig, path, resources):
    """For a ServiceAccount that may only get and list these resources, and only in the namespace."""
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}
    await ns.create(
        objects.manifest("v1", "ServiceAccount", "reader"),
        objects.manifest(f"{RBAC}/v1", "Role", "reader", rules=[rule]),
        objects.manifest(
            f"{RBAC}/v1",
            "RoleBinding",
            "reader",
            roleRef={"apiGroup": RBAC, "kind": "Role", "name": "reader"},
            subjects=[{"kind": "ServiceAccount", "name": "reader", "namespace": ns.name}],
        ),
    )
    request = await ns.client.create(SERVICE_ACCOUNT.path(ns.name, "reader", "token"), {"spec": {}}, dict)
    config = yaml.safe_load(kubeconfig.read_text())
    config["users"][0]["user"] = {"token": request["status"]["token"]}
    path.write_text(yaml.safe_dump(config))
    return path
