"""Renders the Helm chart."""

import json

import yaml

from hack import REPOSITORY
from hack.tools import run_tool

CHART = REPOSITORY / "helm/podfit"


def parse(text):
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


async def template(values=None, release="podfit", namespace="podfit", helm="helm"):
    arguments = ["template", release, CHART, "--namespace", namespace, "--values=-"]
    return await run_tool(helm, *arguments, stdin=json.dumps(values or {}))


async def render(values=None, **options):
    return parse(await template(values, **options))


def of_kind(manifests, kind):
    return [manifest for manifest in manifests if manifest["kind"] == kind]


def only(manifests, kind):
    (manifest,) = of_kind(manifests, kind)
    return manifest
