"""`podfit backtest --prometheus`, against a real Prometheus."""

import asyncio
import json

import pytest

from podfit.cli import main
from tests.support.cadvisor_history import container_series, prometheus_with, series

MIB = 2**20


def cadvisor(pod, namespace="shop"):
    return {"job": "kubelet", "namespace": namespace, "pod": pod, "container": "app"}


def requested(pod, resource, amount):
    """kube-state-metrics was installed half a day ago."""
    labels = cadvisor(pod) | {"job": "kube-state-metrics", "resource": resource}
    return series("kube_pod_container_resource_requests", labels, lambda _: amount, (12, 0))


async def test_pods_are_replayed_as_their_workloads(capsys):
    lines = [
        *container_series(cadvisor("web-7d4b9c6f8d-x2x9z"), 0.5, 512 * MIB, (50, 20)),
        *container_series(cadvisor("web-5c8f7b9d4c-k7k2b"), 0.5, 512 * MIB, (30, 0)),
        *container_series(cadvisor("db-0"), 2, 512 * MIB),
        *container_series(cadvisor("agent-x2x9z"), 0.1, 512 * MIB),
        *container_series(cadvisor("db-1", "elsewhere"), 8, 512 * MIB),
        *requested("db-0", "cpu", 4.3),
        *requested("db-0", "memory", 1024 * MIB),
    ]
    async with prometheus_with(lines) as url:
        command = ["backtest", "--prometheus", url, "--period=2d", "--step=30m", "-o", "json", "-n"]
        assert await asyncio.to_thread(main, [*command, "shop"]) == 0
        scores = json.loads(capsys.readouterr().out)["by_workload"]
        assert list(scores) == ["agent/app", "db/app", "web/app"]
        assert scores["web/app"]["classic"]["memory_reserved"] == 628694953 / (512 * MIB)
        assert scores["db/app"]["classic"]["cpu_reserved"] == pytest.approx(1.2, abs=0.05)
        assert scores["db/app"]["adaptive"]["cpu_reserved"] == pytest.approx(1.06, abs=0.05)
        assert scores["db/app"]["current"]["cpu_reserved"] == pytest.approx(2.15, abs=0.05)
        assert scores["db/app"]["current"]["memory_reserved"] == 2
        assert scores["web/app"]["current"]["cpu_reserved"] is None

        assert await asyncio.to_thread(main, [*command, "shop", '--prometheus-matchers=pod=~"db-.*"']) == 0
        assert list(json.loads(capsys.readouterr().out)["by_workload"]) == ["db/app"]
        assert await asyncio.to_thread(main, [*command, "shop", "--prometheus-tenant=a b"]) == 1
        assert "--prometheus-tenant: " in capsys.readouterr().err

        assert await asyncio.to_thread(main, [*command, 'sh"op']) == 1
        assert "no usage for namespace" in capsys.readouterr().err
    assert await asyncio.to_thread(main, [*command, "shop"]) == 1
    assert "cannot be reached" in capsys.readouterr().err
