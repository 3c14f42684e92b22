import re

import yaml

from hack.reference import NOTICE, REFERENCE, reference
from recommender.controller import status
from updater.plan.conditions import CONDITION_TYPES
from vpa_core.policy.fields import FIELDS

REPOSITORY = REFERENCE.parents[1]
WRITTEN = REFERENCE.read_text().partition(NOTICE)[0]


def unlisted(names):
    return sorted(name for name in names if not re.search(rf"[`.]{re.escape(name)}[`.\[]", WRITTEN))


def fields(schema):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield name
        yield from fields(inner)


def test_flags_and_metrics_are_those_of_the_code():
    assert REFERENCE.read_text() == reference(), "run `make docs`"


def test_every_field_of_the_spec_is_listed():
    crd = yaml.safe_load((REPOSITORY / "deploy/crds/verticalpodautoscalers.yaml").read_text())
    (version,) = (version for version in crd["spec"]["versions"] if version["name"] == "v1")
    names = set(fields(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    assert "durationSeconds" in names
    assert unlisted(names) == []


def test_every_annotation_and_label_is_listed():
    packages = ("admission", "recommender", "updater", "vpa_core")
    code = "".join(path.read_text() for package in packages for path in (REPOSITORY / package).rglob("*.py"))
    names = set(re.findall(r'"(podfit/[a-z-]+)"', code))
    assert "podfit/holds" in names
    assert unlisted(names - FIELDS.keys()) == []


def test_every_condition_is_listed():
    assert unlisted({*CONDITION_TYPES, *status._OWNED}) == []
