import pytest

from recommender.autovpa.plan import BadLabel, vpa_name, wanted_mode
from vpa_core.api.meta import Labels, Metadata, OwnerReference, Ref, api_time

OWNED = {"owner_references": (OwnerReference("example.com/v1", "Parent", "p", controller=True),)}


def labelled(mode):
    return Labels.parse({} if mode is None else {"podfit/mode": mode})


@pytest.mark.parametrize(
    ("kind", "own", "namespace", "fields", "wanted"),
    [
        ("Deployment", None, None, {}, None),
        ("Deployment", None, "Off", {}, "Off"),
        ("Deployment", "inplace", "typo", {}, "InPlace"),
        ("Deployment", "None", "Off", {}, None),
        ("Deployment", "Off", None, {"deletion_timestamp": api_time(1)}, None),
        ("StatefulSet", None, "Off", OWNED, "Off"),
        ("ReplicaSet", "Off", "Off", OWNED, None),
        ("Job", None, "Off", {}, None),
        ("Job", "Initial", None, {}, "Initial"),
    ],
)
def test_wanted_mode(kind, own, namespace, fields, wanted):
    assert wanted_mode(kind, Metadata(labels=labelled(own), **fields), labelled(namespace)) == wanted


@pytest.mark.parametrize("mode", ["", "true"])
def test_a_bad_label_is_located(mode):
    with pytest.raises(BadLabel, match="The namespace's label"):
        wanted_mode("Deployment", Metadata(), labelled(mode))


def test_long_names_stay_valid_and_distinct():
    names = {vpa_name(Ref("apps/v1", "Deployment", "a" * 252 + end)) for end in "bc"}
    assert [len(name) for name in names] == [253, 253]
