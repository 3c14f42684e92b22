"""Credentials over time, what is refused, and a busy server."""

import asyncio
import time

import pytest

from tests.support.logins import V1, Desk, client_for
from vpa_core.failure import Fatal
from vpa_core.kube.client import retry_transient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.runtime.kubelet_settings import KubeletSettings
from vpa_core.usage.kubelet import KubeletClient, KubeletError
from vpa_core.usage.skew import Skew

PAST = {"expirationTimestamp": "2020-01-01T00:00:00Z"}


@pytest.fixture
async def desk(tmp_path):
    async with Desk(tmp_path).serving() as desk:
        yield desk


async def test_no_kubelet_is_asked_under_impersonation(desk):
    credentials = await load_credentials(str(desk.kubeconfig({"token": "t", "as": "viewer"})))
    async with KubeletClient.connect(credentials, KubeletSettings(), time.time) as kubelets:
        with pytest.raises(KubeletError, match="the kubeconfig has `as`"):
            await kubelets.summary(desk.address, Skew())
    assert desk.seen == []


async def test_a_plugin_can_prompt_and_is_asked_again_only_on_expiry_or_a_401(desk, capfd):
    user = desk.plugin({"token": "a", **PAST}, env=[{"name": "CODE", "value": "H7"}])
    async with client_for(desk.kubeconfig(user)) as client:
        assert "Enter the code H7" in capfd.readouterr().err
        desk.plugin({"token": "b"})
        await asyncio.gather(client.get("/", dict), client.get("/", dict))
        desk.plugin({"token": "c"})
        desk.answers.append({"status": 401})
        await client.get("/", dict)
    assert desk.seen == [[("authorization", f"Bearer {token}")] for token in "bbbc"]
    assert len(desk.asked()) == 3


async def test_a_plugins_new_certificate_gets_a_new_connection(desk):
    async with client_for(desk.kubeconfig(desk.plugin(desk.certificate("old") | PAST))) as client:
        await client.get("/", dict)
        desk.plugin(desk.certificate("new"))
        await client.get("/", dict)
    assert desk.seen == [[("commonName", "old")], [("commonName", "new")]]


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({}, {"proxy-url": "socks5://me:hunter2@127.0.0.1:1"}, "`proxy-url` is a socks5 proxy"),
        ({}, {"server": "127.0.0.1:1"}, "`server` must start with"),
        ({}, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        ({"as-groups": ["a"]}, {}, "need `as`"),
        ({"as": ["hunter2"]}, {}, r"\$\.as"),
        ({"token": "hunter2\nb"}, {}, "one line"),
        ({"auth-provider": {"name": "azure"}}, {}, "'azure' is not supported"),
        (
            {"auth-provider": {"name": "oidc", "config": {"refresh-token": "hunter2"}}},
            {},
            "no current `id-token`",
        ),
        ({"exec": {"apiVersion": V1, "command": "./absent", "installHint": "Get it."}}, {}, "absent.*Get it"),
        ({"exec": {"apiVersion": V1, "command": "false"}}, {}, "exit status 1"),
        ({"exec": {"apiVersion": V1, "command": "echo", "args": ["hunter2"]}}, {}, "no usable credentials"),
    ],
)
async def test_what_cannot_be_done_is_refused_by_name(desk, user, cluster, named):
    with pytest.raises(Fatal, match=named) as refusal:
        await load_credentials(str(desk.kubeconfig(user, **cluster)))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("header", "attempts", "least_pause"), [("2", 10, 2), ("3600", 2, 60), ("soon", 3, 0)]
)
async def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(desk, header, attempts, least_pause):
    busy = {
        "status": 429,
        "text": "Too many requests, please try again later.",
        "headers": {"Retry-After": header},
    }
    desk.answers += [busy] * 20
    pauses = []

    async def note(seconds):
        pauses.append(seconds)

    async with client_for(desk.kubeconfig({})) as client:
        with pytest.raises(ApiError, match="429"):
            await retry_transient(client.request).retry_with(sleep=note)("GET", "/")
    assert len(desk.seen) == attempts
    assert all(pause >= least_pause for pause in pauses)
