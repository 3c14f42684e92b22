from types import SimpleNamespace

from msgspec.structs import replace

from tests.support.plans import NOW, vpa
from updater.controller.expectations import Expectations
from vpa_core.kube.store import Store

RECORD = "podfit/last-eviction"


def version(number, **annotations):
    built = vpa(annotations=annotations)
    return replace(built, metadata=replace(built.metadata, uid="web-uid", resource_version=str(number)))


def test_a_record_that_could_not_be_saved_holds_until_a_later_one_is():
    cluster, cached = SimpleNamespace(pods=Store(), vpas=Store()), version(1)
    expectations = Expectations(cluster, lambda: NOW)
    cluster.vpas.put(cached)
    expectations.keep_unsaved(cached, {RECORD: "refused"})
    assert expectations.vpa(cached).metadata.annotations[RECORD] == "refused"
    expectations.drop_unsaved(expectations.expect(version(2, **{RECORD: "accepted"})), {RECORD: "accepted"})
    assert expectations.vpa(cached).metadata.annotations[RECORD] == "accepted"
