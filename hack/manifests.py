"""Writes the files that are derived from others. Run it with `make manifests`; a test checks for drift."""

import asyncio
import json
from pathlib import Path

import yaml

from hack import REPOSITORY
from hack.chart import CHART, only, render
from hack.dashboard import dashboard

DEPLOY = REPOSITORY / "deploy"


def _with_notice(source: str, text: str) -> str:
    return f"# Generated from {source} by `make manifests`. Do not edit.\n{text}"


def chart_files() -> dict[Path, str]:
    """Copies, because a chart can read only its own folder and Flux drops symbolic links."""
    crds = {
        CHART / "files/crds" / crd.name: _with_notice("deploy/crds", crd.read_text())
        for crd in (DEPLOY / "crds").glob("*.yaml")
    }
    return crds | {CHART / "files/dashboard.json": json.dumps(dashboard(), indent=2) + "\n"}


async def files_from_chart() -> dict[Path, str]:
    manifests = await render({"crds": {"install": False}})
    for manifest in manifests:
        del manifest["metadata"]["labels"]["app.kubernetes.io/managed-by"]
    rule = only(await render({"monitoring": {"prometheusRule": {"enabled": True}}}), "PrometheusRule")
    texts = {
        DEPLOY / "podfit/generated.yaml": yaml.safe_dump_all(manifests, sort_keys=False, width=200),
        DEPLOY / "monitoring/alerts.yaml": yaml.safe_dump(rule["spec"], sort_keys=False, width=110),
    }
    return {path: _with_notice("helm/podfit", text) for path, text in texts.items()}


def _write(files: dict[Path, str]) -> None:
    for path, text in files.items():
        path.write_text(text)


if __name__ == "__main__":
    _write(chart_files())
    _write(asyncio.run(files_from_chart()))
