"""Help, completion and the arguments that are refused before any request."""

import subprocess
import sys

import pytest

from podfit import cli
from podfit.help import STORED, path_of
from podfit.help.generate import help_of

HEAVY = {"aiohttp", "asyncio", "kubernetes_asyncio", "matplotlib", "numpy", "pydantic", "rich"}
ALL_HELP = """
import contextlib, sys
from podfit import cli
for command in cli.COMMANDS:
    with contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
print(*sys.modules, file=sys.stderr)
"""


@pytest.fixture
def two_contexts(monkeypatch, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        "{current-context: live, clusters: [{name: one, cluster: {}}], users: [], contexts: "
        "[{name: live, context: {cluster: one}}, {name: staging, context: {cluster: one}}]}"
    )
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))


@pytest.mark.parametrize("command", STORED)
def test_the_stored_help_is_current(command):
    assert path_of(command).read_text(encoding="utf-8") == help_of(command), "run `make manifests`"


def test_no_help_imports_a_slow_library():
    done = subprocess.run([sys.executable, "-c", ALL_HELP], capture_output=True, text=True, check=True)
    assert all(f"podfit {command} " in done.stdout for command in cli.COMMANDS)
    assert HEAVY & set(done.stderr.split()) == set()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ex", "explain export :4"),
        ("status --w", "--watch :4"),
        ("status -o ", "json yaml :4"),
        ("status --output=y", "--output=yaml :4"),
        ("status --html ", ":0"),
        ("status --cpu-price ", ":4"),
        ("migrate --apply --r", "--rollback :4"),
        ("updater --min-r", "--min-replicas :4"),
        ("backtest ", ":0"),
        ("completion z", "zsh :4"),
        ("status --context s", "staging :4"),
        ("status --kubeconfig no-such-file -n ", ":4"),
        ("nonsense ", ":4"),
        ("--context s", "staging :4"),
        ("--kubeconfig ", ":0"),
        ("-n shop ex", "explain export :4"),
        ("-n shop status -o ", "json yaml :4"),
    ],
)
def test_completion(typed, offered, capsys, two_contexts):
    assert cli.main(["__complete", *typed.split(" ")]) == 0
    assert capsys.readouterr().out.split() == offered.split()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("status --cpu-price $0.03 --memory-price 0", "no currency sign"),
        ("status --cpu-price nan --memory-price 0", "not a price"),
        ("status --cpu-price 1", "give both"),
        ("status -w --html x", "exclude each other"),
        ("-n shop explain", "NAME"),
        ("status -n shop/web", "'shop/web' is not the name of a namespace"),
        ("doctor --podfit-namespace ..", "not the name of a namespace"),
    ],
)
def test_bad_arguments(line, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(line.split())
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--context stagign status", "no context 'stagign'; it has live, staging"),
        ("status --kubeconfig no-such-file", "no-such-file: it does not exist"),
    ],
)
def test_a_wrong_kubeconfig_is_named(line, complaint, capsys, two_contexts):
    assert cli.main(line.split()) == 1
    assert complaint in capsys.readouterr().err
