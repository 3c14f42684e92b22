import asyncio
import time

import pytest

from podfit.sandbox import objects
from tests.support.waiting import eventually
from vpa_core.api.meta import Key, Object
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.credentials import load_credentials
from vpa_core.kube.events import EventRecorder
from vpa_core.kube.informer import Informer
from vpa_core.kube.store import Store


@pytest.fixture
async def proxied(proxy):
    async with KubeClient.connect(await load_credentials(str(proxy.kubeconfig))) as client:
        yield client


@pytest.fixture
async def watch(proxied, ns, background):
    """Starts an informer on the namespace's VPAs, and returns its store once that is full."""

    async def start():
        store = Store()
        informer = Informer(proxied, kinds.VPA, Vpa, store, namespace=ns.name)
        background(informer.run())
        await eventually(informer.synced.is_set)
        return store

    return start


async def holds(store, *names):
    await eventually(lambda: sorted(vpa.metadata.name for vpa in store) == list(names))


def count(proxy, verb):
    return sum(sent == verb for sent, _ in proxy.requests)


async def test_a_list_is_read_in_pages_and_begun_again_if_it_expires(ns, proxy, watch, monkeypatch):
    monkeypatch.setattr("vpa_core.kube.client._PAGE_SIZE", "2")
    await ns.create(*map(objects.vpa, "abcde"))
    proxy.inject("410", path="continue=", times=1)
    assert len(await watch()) == 5
    assert count(proxy, "GET") == 2 + 3


@pytest.mark.parametrize(("fault", "lists"), [("410", 2), ("cut", 1), ("drop", 1), ("silent", 1)])
async def test_what_happens_while_a_watch_is_broken_arrives_once(ns, proxy, watch, monkeypatch, fault, lists):
    monkeypatch.setattr("vpa_core.kube.informer._WATCH_SECONDS", 2)
    monkeypatch.setattr("vpa_core.kube.informer._SILENCE_MARGIN", 1)
    await ns.create(objects.vpa("gone"), objects.vpa("kept"))
    store, changes = await watch(), []
    store.subscribe(lambda old, new: changes.append(((old or new).metadata.name, new is not None)))
    await eventually(lambda: proxy.break_watches(fault))
    proxy.inject("503")
    await ns.delete(kinds.VPA, "gone")
    await ns.create(objects.vpa("new"))
    proxy.heal()
    await holds(store, "kept", "new")
    assert sorted(changes) == [("gone", False), ("new", True)]
    assert (count(proxy, "GET") > 1) == (lists > 1)


@pytest.mark.parametrize("fault", ["503", "410", "cut"])
async def test_a_watch_that_keeps_failing_is_retried_ever_more_slowly(ns, proxy, watch, caplog, fault):
    proxy.inject(fault, verb="WATCH", times=5)
    began = time.monotonic()
    store = await watch()
    await eventually(lambda: count(proxy, "WATCH") >= 6)
    assert time.monotonic() - began >= 0.1 + 0.2 + 0.4 + 0.8 + 1.6
    assert caplog.text.count("Cannot read") == (fault == "503")
    await ns.create(objects.vpa("new"))
    await holds(store, "new")


async def test_a_quiet_watch_that_runs_its_course_is_followed_by_no_back_off(proxy, watch, monkeypatch):
    monkeypatch.setattr("vpa_core.kube.informer._WATCH_SECONDS", 1)
    monkeypatch.setattr("vpa_core.kube.informer._FIRST_PAUSE", 3600)
    await watch()
    await eventually(lambda: count(proxy, "WATCH") >= 3)
    assert count(proxy, "GET") == 1


async def test_one_undecodable_vpa_is_reported_and_skipped_until_it_is_mended(ns, watch, caplog):
    # The schema's pattern lets this through, and no client can parse it.
    bad = objects.vpa("bad", policies=[{"containerName": "app", "minAllowed": {"cpu": "1e1.5"}}])
    await ns.create(bad, objects.vpa("good"))
    store = await watch()
    await holds(store, "good")
    assert "minAllowed" in store.unreadable[Key(ns.name, "bad")]
    assert [record.fields["name"] for record in caplog.records] == [Key(ns.name, "bad")]

    await ns.patch(kinds.VPA, "bad", {"spec": {"resourcePolicy": None}})
    await holds(store, "bad", "good")
    assert store.unreadable == {}
    await ns.patch(kinds.VPA, "good", {"spec": bad["spec"]})
    await holds(store, "bad")


@pytest.mark.parametrize("fault", ["500", "lose-reply"])
async def test_an_event_arrives_once_despite_a_fault_and_a_repeat(ns, proxy, proxied, background, fault):
    await ns.create(objects.vpa("web"))
    subject = await proxied.get(kinds.VPA.path(ns.name, "web"), Object)
    proxy.inject(fault, verb="POST", times=1)
    events = EventRecorder(proxied, "test")
    background(events.run())
    assert [events.record(kinds.VPA, subject, "Noted", "Hello") for _ in range(2)] == [True, False]
    await asyncio.wait_for(events.flush(), 60)
    assert [event["message"] for event in await ns.events("Noted")] == ["Hello"]
