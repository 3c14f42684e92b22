from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from admission.certificates.renewal import Identity, Keyring, renewed

HOST = "webhook.podfit.svc"
LIFETIME = timedelta(days=90)
START = datetime(2030, 1, 1, tzinfo=UTC)


def step(keyring, day, trusted=b"", host=HOST):
    return renewed(keyring, host, LIFETIME, START + timedelta(days=day), trusted_bundle=trusted)


def stored(keyring):
    return {name: value for name, value in keyring.as_data().items() if value}


def test_a_new_pair_is_served_only_after_its_ca_is_trusted():
    first = step(None, 0)
    assert step(first, 59, first.ca_bundle) == first

    waiting = step(first, 60, first.ca_bundle)
    assert waiting.current == first.current
    assert waiting.ca_bundle == first.current.ca + waiting.upcoming.ca
    assert step(waiting, 80, first.ca_bundle) == waiting

    switched = step(waiting, 61, waiting.ca_bundle)
    assert (switched.current, switched.upcoming) == (waiting.upcoming, None)
    assert switched.ca_bundle == waiting.ca_bundle


@pytest.mark.parametrize("day", [90, 119, 121, 1000])
def test_an_expired_pair_is_replaced_without_waiting(day):
    first = step(None, 0)
    for keyring in (first, step(first, 60)):
        assert step(keyring, day).current.pair.expires > START + timedelta(days=day + 29)


def test_replicas_with_different_hosts_settle_on_one_certificate():
    both = step(step(None, 0), 1, host="10.0.0.7")
    assert both.current.hosts == {HOST, "10.0.0.7"}
    assert step(both, 1) == both


@settings(max_examples=25)
@given(st.lists(st.integers(1, 14), min_size=20, max_size=40))
def test_the_served_pair_and_the_one_before_are_always_valid_and_trusted(pauses):
    keyring, day = step(None, 0), 0
    for pause in pauses:
        day += pause
        before, keyring = keyring, step(keyring, day, keyring.ca_bundle)
        assert before.current.pair.expires > START + timedelta(days=day)
        assert keyring.current.ca in before.ca_bundle
        assert before.current.ca in keyring.ca_bundle
        assert keyring.ca_bundle.count(b"BEGIN") <= 3


def test_a_keyring_survives_the_secret_which_never_holds_a_ca_key():
    keyring = replace(step(step(None, 0), 60), previous_ca=step(None, 0).current.ca)
    data = stored(keyring)
    assert Keyring.read(data) == keyring
    assert sorted(name for name, value in data.items() if b"PRIVATE" in value) == [
        "current.key",
        "upcoming.key",
    ]


@pytest.mark.parametrize("name", ["current.crt", "current.key", "current-ca.crt"])
def test_a_damaged_secret_counts_as_empty(name):
    data = stored(step(None, 0))
    strangers = stored(Keyring(Identity.make({HOST}, LIFETIME, START)))
    assert Keyring.read(data | {name: b"junk"}) is None
    assert Keyring.read(data | {name: strangers[name]}) is None
    assert Keyring.read({other: value for other, value in data.items() if other != name}) is None
