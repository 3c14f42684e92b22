"""Help, completion and the arguments that are refused before any request."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from podfit import cli
from podfit.components import SUMMARIES

COMMANDS = ["status", "explain", "doctor", "export", "migrate", "completion", "demo", "backtest"]
HEAVY = {"aiohttp", "asyncio", "jinja2", "kubernetes_asyncio", "matplotlib", "numpy", "pydantic", "rich"}
ALL_HELP = f"""
import sys
from podfit import cli
for words in [[], *([command, "--help"] for command in {COMMANDS})]:
    assert cli.main(words) == 0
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


@pytest.mark.parametrize("command", SUMMARIES)
@pytest.mark.parametrize("line", ["{} --help", "{} -v=4 -h", "help {}"])
def test_a_components_help_comes_from_its_settings(command, line, capsys):
    assert cli.main(line.format(command).split()) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(f"Usage: podfit {command} ")
    assert "--kube-api-qps=float (default" in printed


def test_a_component_starts_without_click():
    program = "import sys, podfit.cli; podfit.cli.main(['updater', '--wrong']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "unknown flag --wrong" in done.stderr
    assert {"click", "jinja2", "rich"} & set(done.stdout.split()) == set()


@pytest.mark.parametrize("word", ["version", "--version"])
def test_the_version(word, capsys):
    assert cli.main([word]) == 0
    assert capsys.readouterr().out == f"podfit {version('podfit')}\n"


def test_the_help_of_the_other_commands_imports_no_slow_library():
    done = subprocess.run([sys.executable, "-c", ALL_HELP], capture_output=True, text=True, check=True)
    assert all(f"podfit {command} " in done.stdout for command in COMMANDS)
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
        ("updater --kubeconfig ", ":0"),
        ("status -o=y", "-o=yaml :4"),
        ("--context s", "staging :4"),
        ("--kubeconfig ", ":0"),
        ("-n shop ex", "explain export :4"),
        ("-n shop status -o ", "json yaml :4"),
    ],
)
def test_completion_for_kubectl(typed, offered, capsys, two_contexts):
    assert cli.complete(typed.split(" ")) == 0
    assert capsys.readouterr().out.split() == offered.split()


@pytest.mark.parametrize(
    ("shell", "words", "position", "offered"),
    [
        ("bash", "podfit status --output = y", "4", "plain,yaml"),
        ("bash", "podfit status --kubeconfig = other --context s", "6", "plain,staging"),
        ("zsh", "podfit status --output=y", "2", "plain --output=yaml _"),
        ("fish", "podfit status --output=y", "--output=y", "plain,--output=yaml"),
    ],
)
def test_a_shell_completes_around_an_equals_sign(
    shell, words, position, offered, capsys, two_contexts, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kubeconfig").rename("other")
    assert cli.main(["completion", shell]) == 0
    assert f"_PODFIT_COMPLETE={shell}_complete" in capsys.readouterr().out
    monkeypatch.setenv("_PODFIT_COMPLETE", f"{shell}_complete")
    monkeypatch.setenv("COMP_WORDS", words)
    monkeypatch.setenv("COMP_CWORD", position)
    with pytest.raises(SystemExit, match="0"):
        cli.main([])
    assert capsys.readouterr().out.split() == offered.split()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("status --cpu-price $0.03 --memory-price 0", "no currency sign"),
        ("status --cpu-price nan --memory-price 0", "not a price"),
        ("status --cpu-price 1", "give both"),
        ("status -w --html x", "exclude each other"),
        ("-n shop explain", "NAME"),
        ("nonsense", "No such command"),
        ("status -o=xml", "'xml' is not one of"),
        ("status -n shop/web", "'shop/web' is not the name of a namespace"),
        ("doctor --podfit-namespace ..", "not the name of a namespace"),
    ],
)
def test_bad_arguments(line, complaint, capsys):
    assert cli.main(line.split()) == 2
    assert complaint in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--context stagign status", "no context 'stagign'; it has live, staging"),
        ("-n demo --context=x status -o=json", "podfit status: "),
        ("--kubeconfig no-such-file updater -v=4 --wrong", "podfit updater: unknown flag --wrong"),
        ("status --kubeconfig no-such-file", "no-such-file: it does not exist"),
    ],
)
def test_a_wrong_kubeconfig_is_named(line, complaint, capsys, two_contexts):
    assert cli.main(line.split()) == 1
    assert complaint in capsys.readouterr().err
