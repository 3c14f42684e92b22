"""The same kubeconfig makes kubectl and podfit the same user."""

import asyncio
import base64
import json
import os

import pytest

from hack.tools import tool
from tests.support.logins import Desk, client_for

AS = {
    "as": "viewer",
    "as-uid": "7",
    "as-groups": ["a", "b"],
    "as-user-extra": {"acme.com/project": ["x", "y"]},
}
ID_TOKEN = "e30." + base64.urlsafe_b64encode(b'{"exp": 99999999999}').decode().rstrip("=") + ".c2ln"
OIDC = {"id-token": ID_TOKEN, "client-id": "podfit", "idp-issuer-url": "https://issuer.invalid"}


def merged(desk):
    other = json.loads(desk.kubeconfig({"token": "second"}).read_text().replace("sandbox", "other"))
    return [
        desk.files.write("empty", b""),
        desk.folder / "absent",
        desk.kubeconfig({"token": "first"}),
        desk.files.write("other", json.dumps(other, indent="\t").encode()),
    ]


def utf16(desk):
    return [desk.files.write("config", desk.kubeconfig({"token": "t"}).read_text().encode("utf-16"))]


def token_file(desk):
    desk.files.write("token", b"from-file\n")
    return [desk.kubeconfig({"tokenFile": "token", "token": "inline"})]


def cluster_info(desk):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    user = desk.plugin({"token": "t", **desk.certificate("me")}, provideClusterInfo=True)
    return [desk.kubeconfig(user, extensions=extensions, **{"tls-server-name": "localhost"})]


CASES = {
    "impersonation": lambda desk: [desk.kubeconfig({"token": "t"} | AS)],
    "password": lambda desk: [desk.kubeconfig({"username": "me", "password": "p"})],
    "oidc": lambda desk: [desk.kubeconfig({"auth-provider": {"name": "oidc", "config": OIDC}})],
    "token before plugin": lambda desk: [desk.kubeconfig(desk.plugin({"token": "plugin"}) | {"token": "t"})],
    "no token in the clear": lambda desk: [
        desk.kubeconfig({"token": "t"} | AS, server=f"http://127.0.0.1:{desk.plain_port}")
    ],
    **{case.__name__: case for case in (merged, utf16, token_file, cluster_info)},
}


@pytest.mark.parametrize("case", CASES)
async def test_podfit_is_the_user_that_kubectl_is(case, tmp_path, monkeypatch):
    async with Desk(tmp_path).serving() as desk:
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, CASES[case](desk))))
        kubectl = await asyncio.create_subprocess_exec(await tool("kubectl"), "get", "--raw=/version")
        assert await kubectl.wait() == 0
        asked = desk.asked()
        async with client_for() as client:
            await client.request("GET", "/version")
    assert desk.seen[-1] == desk.seen[-2] != []
    assert desk.asked() == asked * 2
