"""The files that ship beside the chart."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from hack import REPOSITORY, manifests
from hack.chart import CHART
from hack.tools import run_tool
from tests.support.prometheus import alert_rules

ALERT_TESTS = Path(__file__).with_name("alerts.test.yaml")


async def test_generated_files_have_not_drifted():
    expected = manifests.chart_files() | await manifests.files_from_chart()
    drifted = [str(path) for path, text in expected.items() if path.read_text() != text]
    assert not drifted, "run `make manifests`"


def test_chart_has_the_version_of_the_program():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


async def test_workflow_passes_actionlint():
    workflows = list((REPOSITORY / ".github/workflows").glob("*.yaml"))
    assert workflows
    assert await run_tool("actionlint", *workflows) == ""


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Debian's package prometheus")
def test_alerts_pass_their_promtool_tests():
    result = subprocess.run(["promtool", "test", "rules", ALERT_TESTS], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_is_tested_firing_and_quiet_and_has_a_runbook():
    cases = [
        case for test in yaml.safe_load(ALERT_TESTS.read_text())["tests"] for case in test["alert_rule_test"]
    ]
    tested = {(case["alertname"], "exp_alerts" in case) for case in cases}
    headings = re.findall(r"^### (\w+)$", (REPOSITORY / "docs/troubleshoot.md").read_text(), re.MULTILINE)
    for rule in alert_rules():
        name = rule["alert"]
        assert {(name, True), (name, False)} <= tested
        assert name in headings
        assert rule["annotations"]["runbook_url"] == f"docs/troubleshoot.md#{name.lower()}"
