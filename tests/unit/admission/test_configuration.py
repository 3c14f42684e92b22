from dataclasses import replace

import pytest
from msgspec import structs

from admission.registration.configuration import (
    ClientConfig,
    Configuration,
    Rule,
    Service,
    WebhookPlan,
    parse_labels,
)
from admission.settings import Settings
from vpa_core.api.meta import Identity
from vpa_core.api.scope import Scope
from vpa_core.failure import Fatal
from vpa_core.runtime.flags import read_flags

PLAN = WebhookPlan(
    ClientConfig(Service("podfit", "webhook")),
    Scope(),
    30,
    fail_closed=False,
    dry_run=False,
    own_namespace="podfit",
)
UPSTREAM = replace(PLAN, address=ClientConfig(Service("kube-system", "vpa-webhook")))
NOT_A = Scope(ignored=frozenset({"a"}))


def configuration(name, plan, /, **changes):
    return Configuration(Identity(name=name), (structs.replace(plan.main_webhook(b""), **changes),))


@pytest.mark.parametrize(("scope", "selected"), [(Scope(), "ab"), (Scope("a"), "a"), (NOT_A, "b")])
def test_the_selector_is_the_scope(scope, selected):
    selector = replace(PLAN, scope=scope).main_webhook(b"").namespace_selector
    assert [name for name in "ab" if selector.matches({"kubernetes.io/metadata.name": name})] == list(
        selected
    )


@pytest.mark.parametrize(("ignored", "count"), [("a", 1), ("podfit", 2)])
def test_the_probe_gets_a_webhook_only_if_our_namespace_is_ignored(ignored, count):
    assert len(replace(PLAN, scope=Scope(ignored=frozenset({ignored}))).webhooks(b"")) == count


def test_a_dry_run_never_fails_closed():
    assert replace(PLAN, fail_closed=True).main_webhook(b"").failure_policy == "Fail"
    assert replace(PLAN, fail_closed=True, dry_run=True).main_webhook(b"").failure_policy == "Ignore"


@pytest.mark.parametrize(
    ("scope", "other", "is_rival"),
    [
        (Scope(), configuration("ours", PLAN), False),
        (Scope(), configuration("ours", UPSTREAM), True),
        (Scope(), configuration("other", UPSTREAM), True),
        (Scope(), configuration("other", UPSTREAM, name="renamed.example.com"), True),
        (Scope(), configuration("other", replace(UPSTREAM, dry_run=True)), False),
        (Scope(), configuration("mesh", UPSTREAM, name="a.b.io", rules=(Rule(resources=("pods",)),)), False),
        (Scope(), configuration("other", replace(UPSTREAM, scope=Scope("a"))), True),
        (NOT_A, configuration("other", replace(UPSTREAM, scope=Scope("a"))), False),
        (Scope("a"), configuration("other", replace(UPSTREAM, scope=Scope("b"))), False),
        (Scope("a"), configuration("other", replace(UPSTREAM, scope=NOT_A)), False),
        (Scope("a"), configuration("other", UPSTREAM), True),
    ],
)
def test_a_rival_is_another_autoscaler_in_our_namespaces(scope, other, is_rival):
    assert bool(replace(PLAN, scope=scope).rivals([other], "ours")) == is_rival


@pytest.mark.parametrize(
    ("text", "labels"), [("", {}), ("a:1, b/c:2", {"a": "1", "b/c": "2"}), ('"a:"', {"a": ""})]
)
def test_labels(text, labels):
    assert parse_labels(text) == labels


@pytest.mark.parametrize("text", ["a", "a=1", "a:1:2", ":1", "a:two words", "a b:1"])
def test_malformed_labels(text):
    with pytest.raises(ValueError, match="key:value"):
        parse_labels(text)


@pytest.mark.parametrize(
    ("flags", "url"),
    [
        ("--webhook-address=https://10.0.0.7 --webhook-port=443", "https://10.0.0.7:443"),
        ("--webhook-address=host.docker.internal", "https://host.docker.internal:8000"),
        ("--webhook-address=https://[::1]/ --port=9", "https://[::1]:9"),
    ],
)
def test_the_url_to_register(flags, url):
    assert read_flags(Settings, ["--register-by-url", *flags.split()]).webhook_url == url


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--register-by-url", "needs --webhook-address"),
        ("--register-by-url --webhook-address=http://laptop", "over https"),
        ("--register-by-url --webhook-address=laptop:8000", "any port in --webhook-port"),
        ("--min-tls-version=tls1_1", "--min-tls-version"),
        ("--status-lease-update-interval=0s", "--status-lease-update-interval"),
        ("--webhook-timeout-seconds=31", "--webhook-timeout-seconds"),
        ("--shard-count=2", "not sharded"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, words):
    with pytest.raises(Fatal, match=words):
        read_flags(Settings, flags.split())
