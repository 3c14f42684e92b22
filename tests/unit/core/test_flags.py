import base64
import json
import logging
import os
import subprocess
import sys

import pytest

from podfit.cli import main
from podfit.components import settings_class_of
from vpa_core.api.meta import Key
from vpa_core.failure import Fatal
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.errors import ApiError
from vpa_core.runtime.flags import format_help, inert_flags_in_use, read_flags, unknown_variables
from vpa_core.runtime.settings import Gate

SECRET = "hunter2"


def flags(text="", command="run"):
    return read_flags(settings_class_of(command), text.split())


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("--min-replicas=3", "min_replicas", 3),
        ("--min-replicas 3", "min_replicas", 3),
        ("--min_replicas=3", "min_replicas", 3),
        ("--min-replicas=1 --min-replicas=3", "min_replicas", 3),
        ("-v=2", "v", 2),
        ("-v 2", "v", 2),
        ("--eviction-rate-limit -2", "eviction_rate_limit", -2),
        ("--leader-elect", "leader_elect", True),
        ("--leader-elect --v=1", "leader_elect", True),
        ("--leader-elect=T", "leader_elect", True),
        ("--register-webhook=FALSE", "register_webhook", False),
        ("--register-webhook=0", "register_webhook", False),
        ("--updater-interval=1m0s", "updater_interval", 60),
        ("--history-length=2w", "history_length", 14 * 86400),
        ("--max-allowed-cpu-boost=1.5", "max_allowed_cpu_boost", 1500),
        ("--max-allowed-cpu-boost=", "max_allowed_cpu_boost", 0),
        ('--metric-for-pod-labels=up{job="a"}', "metric_for_pod_labels", 'up{job="a"}'),
    ],
)
def test_go_syntax(text, name, value):
    assert getattr(flags(text), name) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--min-replica=3", "unknown flag --min-replica; did you mean --min-replicas"),
        ("--min-replicas", "--min-replicas needs a value"),
        ("--min-replicas=two", "--min-replicas: .* integer"),
        ("--leader-elect false", "--name=false for a switch"),
        ("--updater-interval=60", "--updater-interval: '60' is not a duration"),
        ("--updater-interval=1d", "--updater-interval: '1d' is not a duration"),
        ("--updater-interval=0s", "--updater-interval: .* greater than 0"),
        ("--eviction-tolerance=nan", "--eviction-tolerance"),
        ("--kube-api-qps=inf", "--kube-api-qps"),
        ("--vpa-object-namespace=a,b", "'a,b' is not the name of one namespace"),
        ("--ignored-vpa-object-namespaces=a,kube-*", "'kube-.' is not the name of one namespace"),
        ("--prometheus-matchers=cluster=prod", "not a list of matchers"),
        ("--address=8942", "--address: .* such as :8942"),
        ("--address=:70000", "--address"),
        ("--vpa-object-namespace=a --ignored-vpa-object-namespaces=b", "exclude each other"),
        ("--shard-index=1", "below --shard-count"),
        ("--leader-elect-renew-deadline=15s", "renew-deadline < lease-duration"),
        ("--feature-gates=Inplace=true", "unknown feature gate 'Inplace'"),
        ("--feature-gates=InPlace", "write InPlace=true or InPlace=false"),
        ("--disruption-windows=noon", "--disruption-windows: 'noon' is not a window"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(Fatal, match=cause):
        flags(text)


def test_a_flag_beats_its_variable_and_other_variables_do_not_count(monkeypatch):
    for name, value in {
        "PODFIT_MIN_REPLICAS": "5",
        "PODFIT_V": "1",
        "PORT": "1",
        "PODFIT_DRY_RUN": "",
    }.items():
        monkeypatch.setenv(name, value)
    settings = flags("--v=2")
    assert (settings.min_replicas, settings.v, settings.port, settings.dry_run) == (5, 2, 8000, False)


def test_a_bad_variable_is_named_as_a_variable(monkeypatch):
    monkeypatch.setenv("PODFIT_UPDATER_INTERVAL", "soon")
    with pytest.raises(Fatal, match="PODFIT_UPDATER_INTERVAL: 'soon'"):
        flags()


def test_the_variables_that_kubernetes_sets_for_our_services_are_ignored(monkeypatch):
    for service in ("PODFIT", "PODFIT_WEBHOOK"):
        monkeypatch.setenv(f"{service}_PORT", "tcp://10.96.0.7:443")
        monkeypatch.setenv(f"{service}_PORT_443_TCP_PORT", "443")
        monkeypatch.setenv(f"{service}_SERVICE_HOST", "10.96.0.7")
        monkeypatch.setenv(f"{service}_SERVICE_PORT", "443")
    assert (flags().port, flags().webhook_port, flags().webhook_service) == (8000, "", "vpa-webhook")
    assert flags("--port=9000").port == 9000


@pytest.mark.parametrize(
    ("text", "off"),
    [
        ("", set()),
        ("--feature-gates=InPlace=false,", {Gate.IN_PLACE}),
        ("--feature-gates=InPlace=0 --feature-gates=NativeSidecar=F", {Gate.IN_PLACE, Gate.NATIVE_SIDECAR}),
        ("--feature-gates=InPlace=true,AllAlpha=false", set(Gate) - {Gate.IN_PLACE}),
        ("--feature-gates=AllBeta=false", set()),
    ],
)
def test_gates(text, off):
    assert flags(text).gates == set(Gate) - off


def test_shards_and_dry_runs_have_leases_of_their_own():
    variants = ("", "--dry-run", "--shard-count=2", "--shard-count=2 --shard-index=1")
    names = ("a", "a-dry-run", "a-shard-0", "a-shard-1")
    assert [flags(text, "updater").lease_key("a") for text in variants] == [
        Key("kube-system", n) for n in names
    ]


def test_every_namespace_is_in_exactly_one_shard():
    scopes = [flags(f"--shard-count=3 --shard-index={index}", "updater").scope for index in range(3)]
    owners = [[f"team-{number}" in scope for scope in scopes] for number in range(300)]
    assert {sum(row) for row in owners} == {1}
    assert min(map(sum, zip(*owners, strict=True))) > 70


@pytest.mark.parametrize(
    ("variable", "value", "complaint"),
    [
        ("PODFIT_DRYRUN", "true", "unknown variable PODFIT_DRYRUN; did you mean PODFIT_DRY_RUN?"),
        ("PODFIT_VERSION", "1", "ignored variable=PODFIT_VERSION"),
    ],
)
def test_a_misspelt_variable_is_refused_and_any_other_is_named(variable, value, complaint, tmp_path):
    command = [sys.executable, "-m", "podfit", "recommender", f"--kubeconfig={tmp_path}/absent"]
    ended = subprocess.run(
        command, env=os.environ | {variable: value}, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 1
    assert complaint in ended.stderr


def test_the_variables_of_a_service_are_no_slips(monkeypatch):
    links = (
        "SERVICE_HOST",
        "SERVICE_PORT",
        "SERVICE_PORT_HTTPS",
        "PORT",
        "PORT_443_TCP",
        "PORT_443_TCP_ADDR",
    )
    monkeypatch.setattr(
        os,
        "environ",
        {f"PODFIT_{service}{name}": "tcp://x" for name in links for service in ("", "WEBHOOK_", "UPDATER_")},
    )
    assert unknown_variables(settings_class_of("run")) == {}


def test_verbosity():
    levels = [flags(f"--v={v}").log_level for v in (0, 1, 4, 5)]
    assert levels == [logging.WARNING, logging.INFO, logging.INFO, logging.DEBUG]


def test_only_the_inert_flags_that_were_given_are_reported():
    assert [flag.name for flag in inert_flags_in_use(flags("--profiling --v=1"))] == ["--profiling"]


@pytest.mark.parametrize(
    "text",
    [
        f"--pasword={SECRET}",
        f"--password= {SECRET}",
        f"--password={SECRET} --min-replicas=x",
        f"--password={SECRET} --prometheus-bearer-token={SECRET} --shard-index=4",
    ],
)
def test_no_error_repeats_a_secret(text, capsys):
    assert main(["run", *text.split()]) == 1
    error = capsys.readouterr().err
    assert error.startswith("podfit run: ")
    assert error.count("\n") == 1
    assert SECRET not in error


def test_neither_help_nor_the_settings_show_a_secret(monkeypatch):
    monkeypatch.setenv("PODFIT_PASSWORD", SECRET)
    settings = flags(f"--prometheus-bearer-token={SECRET}")
    assert SECRET not in repr(settings) + format_help(type(settings))


def kubeconfig(user, **cluster):
    return json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", **cluster}}],
            "users": [{"name": "u", "user": user}],
        }
    ).encode()


@pytest.mark.parametrize(
    "content",
    [
        f"users: [{{token: {SECRET}".encode(),
        SECRET.encode(),
        b"",
        b"\xff\xfe" + SECRET.encode(),
        kubeconfig({"token": SECRET, "client-key-data": "a"}),
        kubeconfig({"token": SECRET}).replace(b'"current-context": "c"', b'"current-context": "d"'),
        kubeconfig({"token": SECRET}, **{"certificate-authority-data": base64.b64encode(b"no").decode()}),
    ],
)
async def test_a_broken_kubeconfig_gets_one_line_without_its_secrets(tmp_path, content):
    (tmp_path / "config").write_bytes(content)
    with pytest.raises(Fatal, match=r"kubeconfig|certificates") as refusal:
        (await load_credentials(str(tmp_path / "config"))).open_session()
    assert SECRET not in str(refusal.value)
    assert "\n" not in str(refusal.value)


async def test_a_token_file_is_followed_and_its_absence_is_a_passing_error(tmp_path, monkeypatch):
    token = tmp_path / "token"
    token.write_text("first\n")
    (tmp_path / "config").write_bytes(kubeconfig({"tokenFile": str(token)}))
    monkeypatch.setattr("vpa_core.kube.logins._TOKEN_FILE_SECONDS", -1)
    credentials = await load_credentials(str(tmp_path / "config"))
    assert (credentials.namespace, await credentials.authorization()) == ("shop", "Bearer first")

    token.unlink()
    with pytest.raises(ApiError, match="cannot renew the credentials") as failure:
        await credentials.authorization()
    assert failure.value.is_transient
    token.write_text("second\n")
    assert await credentials.authorization() == "Bearer second"
