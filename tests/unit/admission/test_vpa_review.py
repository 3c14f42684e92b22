import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from admission.rules.advice import warnings_for
from admission.rules.review import Request, encode_answer
from admission.rules.vpa import LARGEST_SPEC, VpaRules, answer_probe, review_vpa
from podfit.sandbox.objects import boost, vpa
from vpa_core.api.codec import convert, decode
from vpa_core.api.vpa import Vpa

POLICY = "spec.resourcePolicy.containerPolicies[0]"
ALL_CLOSED = VpaRules(frozenset({"InPlace", "PerVPAConfig", "CPUStartupBoost"}))
MIGRATING = VpaRules(migrate=True)


def request_for(new, old=None, **fields):
    operation = "UPDATE" if old else "CREATE"
    body = {"uid": "1", "name": "web", "operation": operation, "object": new, "oldObject": old, **fields}
    return decode(json.dumps(body, sort_keys=True), Request)


def review(new, old=None, rules=VpaRules(), neighbours=()):  # noqa: B008
    others = [convert(other, Vpa) for other in neighbours]
    return review_vpa(request_for(new, old), rules, lambda found: warnings_for(found, others, ()))


def causes(verdict):
    return [(problem.field, problem.cause) for problem in verdict.problems]


def with_policy(**fields):
    return vpa("web", policies=[{"containerName": "app", **fields}])


def with_boost(**cpu):
    return vpa("web", startupBoost={"cpu": cpu})


def annotated(manifest, **annotations):
    names = {f"podfit/{name.replace('_', '-')}": value for name, value in annotations.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": names}}


def without_policy():
    manifest = vpa("web")
    del manifest["spec"]["updatePolicy"]
    return manifest


DENIED = [
    (vpa("web", updatePolicy={}), "spec.updatePolicy.updateMode", "Required"),
    (vpa("web", "inplace"), "spec.updatePolicy.updateMode", "NotSupported"),
    (vpa("web", False), "spec.updatePolicy.updateMode", "Invalid"),  # YAML reads a bare Off as false
    (vpa("web", update={"minReplicas": 0}), "spec.updatePolicy.minReplicas", "Invalid"),
    (vpa("web", update={"evictAfterOOMSeconds": 0}), "spec.updatePolicy.evictAfterOOMSeconds", "Invalid"),
    (vpa("web", recommenders=[{"name": "a"}, {"name": "b"}]), "spec.recommenders", "TooMany"),
    (vpa("web", recommenders=[{"name": "a" * LARGEST_SPEC}]), "spec", "TooLong"),
    (with_policy(containerName=""), f"{POLICY}.containerName", "Required"),
    (with_policy(mode="On"), f"{POLICY}.mode", "NotSupported"),
    (with_policy(oomBumpUpRatio="0.9"), f"{POLICY}.oomBumpUpRatio", "Invalid"),
    (with_policy(oomBumpUpRatio="not-a-number"), f"{POLICY}.oomBumpUpRatio", "Invalid"),
    (with_policy(oomMinBumpUp=-1), f"{POLICY}.oomMinBumpUp", "Invalid"),
    (
        with_policy(memoryAggregationIntervalSeconds=0),
        f"{POLICY}.memoryAggregationIntervalSeconds",
        "Invalid",
    ),
    (with_policy(memoryAggregationIntervalCount=0), f"{POLICY}.memoryAggregationIntervalCount", "Invalid"),
    (with_policy(minAllowed={"cpu": "0.5m"}), f"{POLICY}.minAllowed[cpu]", "Invalid"),
    (with_policy(minAllowed={"cpu": "-1"}), f"{POLICY}.minAllowed[cpu]", "Invalid"),
    (with_policy(minAllowed={"cpu": {"nested": 1}}), f"{POLICY}.minAllowed", "Invalid"),
    (with_policy(minAllowed={"memory": "1GB"}), f"{POLICY}.minAllowed", "Invalid"),
    (with_policy(maxAllowed={"memory": "100m"}), f"{POLICY}.maxAllowed[memory]", "Invalid"),
    (with_policy(minAllowed={"cpu": 2}, maxAllowed={"cpu": "1500m"}), f"{POLICY}.maxAllowed[cpu]", "Invalid"),
    (
        with_policy(mode="Off", controlledValues="RequestsAndLimits"),
        f"{POLICY}.controlledValues",
        "Forbidden",
    ),
    (with_policy(controlledResources=["cpu", "gpu"]), f"{POLICY}.controlledResources[1]", "NotSupported"),
    (with_policy(startupBoost=boost(0)), f"{POLICY}.startupBoost.cpu.factor", "Invalid"),
    (with_boost(factor=2), "spec.startupBoost.cpu.type", "Required"),
    (with_boost(type="Double"), "spec.startupBoost.cpu.type", "NotSupported"),
    (with_boost(type="Factor"), "spec.startupBoost.cpu.factor", "Required"),
    (with_boost(type="Factor", factor=1.5), "spec.startupBoost.cpu.factor", "Invalid"),
    (with_boost(type="Quantity"), "spec.startupBoost.cpu.quantity", "Required"),
    (with_boost(type="Quantity", quantity="1u"), "spec.startupBoost.cpu.quantity", "Invalid"),
    (with_boost(type="Quantity", quantity="-1"), "spec.startupBoost.cpu.quantity", "Invalid"),
    (vpa("web", startupBoost=boost(2, seconds=-1)), "spec.startupBoost.cpu.durationSeconds", "Invalid"),
    (annotated(vpa("web"), growth="free"), "metadata.annotations[podfit/growth]", "NotSupported"),
    (annotated(vpa("web"), algorithm=""), "metadata.annotations[podfit/algorithm]", "NotSupported"),
    (annotated(vpa("web"), hpa_conflict="no"), "metadata.annotations[podfit/hpa-conflict]", "NotSupported"),
    (
        annotated(vpa("web"), disruption_windows="at night"),
        "metadata.annotations[podfit/disruption-windows]",
        "Invalid",
    ),
]


@pytest.mark.parametrize(("manifest", "field", "cause"), DENIED)
def test_an_invalid_field_is_named(manifest, field, cause):
    assert causes(review(manifest)) == [(field, cause)]


@pytest.mark.parametrize("manifest", [case[0] for case in DENIED])
def test_an_invalid_vpa_that_is_already_stored_can_still_be_annotated(manifest):
    metadata = manifest["metadata"]
    held = metadata | {"annotations": metadata["annotations"] | {"podfit/holds": "[]"}}
    verdict = review(manifest | {"metadata": held}, old=manifest, rules=ALL_CLOSED)
    assert (list(verdict.problems), list(verdict.patch)) == ([], [])


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (vpa("web", False), 'write "Off" in quotes'),
        (with_policy(mode=False), 'write "Off" in quotes'),
        (with_policy(minAllowed={"cpu": {"nested": 1}}), "not a quantity"),
        (with_policy(maxAllowed={"memory": "1GB"}), "'1GB' is not a quantity such as"),
    ],
)
def test_common_slips_get_a_message_that_says_what_to_write(manifest, advice):
    assert advice in review(manifest).problems[0].message


@pytest.mark.parametrize(
    "manifest",
    [
        vpa("web", "InPlace", startupBoost={}),
        vpa("web", "Off", startupBoost=boost(1), recommenders=[{"name": "other"}]),
        with_policy(minAllowed={"cpu": "50m", "memory": 2**20}, maxAllowed={"cpu": "0", "memory": "1.5Gi"}),
        with_policy(mode="Off", controlledValues="RequestsOnly", controlledResources=[]),
        with_policy(oomBumpUpRatio=1, oomMinBumpUp="0", startupBoost=boost("500m", seconds=10)),
        vpa("web") | {"status": {"recommendation": "unreadable"}},
        annotated(vpa("web"), growth="free-room", algorithm="adaptive", hpa_conflict="yield"),
        annotated(vpa("web"), disruption_windows="Mon-Fri 22:00-06:00", previous_update_mode="Auto"),
    ],
)
def test_a_sound_vpa_passes_in_silence(manifest):
    verdict = review(manifest)
    assert [*verdict.problems, *verdict.warnings, *verdict.patch] == []


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (vpa("web", "InPlace"), "spec.updatePolicy.updateMode"),
        (vpa("web", update={"evictAfterOOMSeconds": 5}), "spec.updatePolicy.evictAfterOOMSeconds"),
        (vpa("web", startupBoost={}), "spec.startupBoost"),
        (with_policy(startupBoost=boost(2)), f"{POLICY}.startupBoost"),
        (with_policy(oomMinBumpUp=0), f"{POLICY}.oomMinBumpUp"),
    ],
)
def test_a_closed_gate_forbids_only_new_uses(manifest, field):
    edited = manifest | {"spec": manifest["spec"] | {"recommenders": [{"name": "other"}]}}
    assert causes(review(manifest, rules=ALL_CLOSED)) == [(field, "Forbidden")]
    assert causes(review(manifest, old=vpa("web"), rules=ALL_CLOSED)) == [(field, "Forbidden")]
    assert causes(review(edited, old=manifest, rules=ALL_CLOSED)) == []


def test_an_unknown_resource_that_was_already_listed_is_only_a_warning():
    verdict = review(
        with_policy(controlledResources=["gpu", "cpu"]), with_policy(controlledResources=["gpu"])
    )
    assert not verdict.problems
    assert "'gpu' is ignored" in verdict.warnings[0]


def test_every_problem_is_a_cause_of_one_status():
    manifest = vpa("web", "Sometimes", update={"minReplicas": -1})
    response = json.loads(encode_answer(request_for(manifest), review(manifest)))["response"]
    status = response["status"]
    assert (response["uid"], response["allowed"], status["code"], status["reason"]) == (
        "1",
        False,
        422,
        "Invalid",
    )
    assert [(cause["field"], cause["reason"]) for cause in status["details"]["causes"]] == [
        ("spec.updatePolicy.updateMode", "FieldValueNotSupported"),
        ("spec.updatePolicy.minReplicas", "FieldValueInvalid"),
    ]


def test_a_missing_update_policy_is_added():
    response = json.loads(encode_answer(request_for(vpa("web")), review(without_policy())))["response"]
    assert json.loads(base64.b64decode(response["patch"])) == [
        {"op": "add", "path": "/spec/updatePolicy", "value": {"updateMode": "Recreate"}}
    ]


def requiring(*entries):
    requirements = [
        {"resources": [name], "changeRequirement": f"Target{way}ThanRequests"} for name, way in entries
    ]
    return vpa("web", update={"evictionRequirements": requirements})


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (vpa("web", "Auto"), "deprecated"),
        (requiring(("cpu", "Higher"), ("memory", "Lower"), ("cpu", "Lower")), "[2]: TargetLowerThanRequests"),
        (requiring(("gpu", "Higher")), "'gpu' never meets it"),
        (vpa("web", policies=[{"containerName": "app"}] * 2), "only the first is used"),
        (vpa("web", policies=[{"containerName": "*"}] * 2), "only the last is used"),
        (with_policy(maxAllowed={"mem": "1Gi"}), "'mem' is ignored"),
        (with_policy(maxAllowed={"memory": 512}), "only 512 bytes"),
        (annotated(vpa("web"), disruption_window="01:00-02:00"), "Did you mean podfit/disruption-windows?"),
    ],
)
def test_a_doubtful_vpa_is_accepted_with_one_warning(manifest, words):
    verdict = review(manifest)
    assert not verdict.problems
    (warning,) = verdict.warnings
    assert words in warning


def test_only_the_first_unknown_annotations_are_compared_with_the_settings():
    slips = annotated(vpa("web"), **{f"disruption_window{number}": "" for number in range(200)})
    assert len(review(slips).warnings) == 50


def made_in(year, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"creationTimestamp": f"{year}-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("new", "other", "winner"),
    [
        (vpa("web"), vpa("rival", target="web"), "rival"),
        (made_in(2020, vpa("web")), vpa("rival", target="web"), "web"),
        (vpa("web"), vpa("rival", "Off", target="web", startupBoost=boost(2)), "rival"),
        (vpa("web"), vpa("rival", "Off", target="web"), None),
        (vpa("web", "Off"), vpa("rival", target="web"), None),
        (vpa("web"), vpa("rival", target="web", kind="StatefulSet"), None),
        (vpa("web"), vpa("web"), None),
    ],
)
def test_an_overlap_names_the_vpa_that_wins(new, other, winner):
    warnings = review(new, neighbours=[made_in(2024, other)]).warnings
    assert [f"the older one, {winner}," in warning for warning in warnings] == ([True] if winner else [])


@pytest.mark.parametrize(
    ("manifest", "previous"),
    [
        (vpa("web", "Auto"), "Auto"),
        (vpa("web", "Recreate"), "Recreate"),
        (without_policy(), "Recreate"),
        (vpa("web", "Off"), None),
        (vpa("web", "Initial"), None),
        (vpa("web", "InPlace"), None),
        (vpa("web", "Auto") | {"metadata": {"labels": {"podfit/migrate": "false"}}}, None),
    ],
)
def test_migration_records_the_mode_that_it_replaces(manifest, previous):
    patch = {operation["path"]: operation["value"] for operation in review(manifest, rules=MIGRATING).patch}
    assert patch.get("/metadata/annotations/podfit~1previous-update-mode") == previous
    assert patch.get("/spec/updatePolicy/updateMode") == ("InPlaceOrRecreate" if previous else None)


def test_the_probe_is_answered_only_in_a_dry_run():
    probe = annotated(vpa("web"), probe="ask")
    assert answer_probe(request_for(probe, dryRun=True)).patch[0]["value"] == "answered"
    assert answer_probe(request_for(probe, dryRun=False)) is None
    assert answer_probe(request_for(vpa("web"), dryRun=True)) is None


FIELDS = st.sampled_from(
    [
        "updatePolicy",
        "updateMode",
        "resourcePolicy",
        "containerPolicies",
        "containerName",
        "minAllowed",
        "maxAllowed",
        "cpu",
        "memory",
        "startupBoost",
        "type",
        "factor",
        "quantity",
        "targetRef",
        "kind",
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.sampled_from(["", "1e999", "-0.1m", "Off", "Factor"])
ANY_JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner))


@given(ANY_JSON, st.dictionaries(FIELDS, ANY_JSON, max_size=3))
def test_any_spec_gets_a_verdict_that_names_only_fields_of_the_spec(spec, policy):
    for manifest in (vpa("web") | {"spec": spec}, with_policy(**policy)):
        assert all(field.startswith("spec") for field, _ in causes(review(manifest, rules=MIGRATING)))
