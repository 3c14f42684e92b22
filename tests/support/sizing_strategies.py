"""Hypothesis strategies for pods, VPAs and namespace limits, as manifests.

Amounts come from short lists whose values meet each other, since bounds matter where they are touched.
"""

import os

from hypothesis import strategies as st
from msgspec import to_builtins

from podfit.sandbox import objects
from tests.support.hints import ADAPTIVE, hinted
from vpa_core.api.codec import convert
from vpa_core.api.quantity import RESOURCES, parse_quantity
from vpa_core.api.vpa import Vpa

DEPTH = int(os.environ.get("PODFIT_TEST_DEPTH", "1"))
"""Multiplies the number of examples."""

# The two long ones are how the API server stores 0.1Gi and 1.1Gi.
LADDER = {
    "cpu": ["1m", "10m", "33m", "100m", "101m", "110m", "150m", "250m", "500m", "1", "1500m", "2", "4", "9"],
    "memory": [
        *("4Mi", "10Mi", "33333333", "100Mi", "107374182400m", "110Mi", "150Mi", "250Mi"),
        *("500M", "1Gi", "1181116006400m", "2Gi", "4Gi", "9Gi"),
    ],
}
TOP = len(LADDER["cpu"]) - 1
NAMES = ("app", "worker", "proxy")
RATIOS = ("1", "1.1", "1.5", "2", "3.3", "10", "50")


def rung(resource, low=0, high=TOP):
    return st.sampled_from(LADDER[resource][low : high + 1])


def some_amounts(low=0, high=TOP):
    return st.fixed_dictionaries({}, optional={resource: rung(resource, low, high) for resource in RESOURCES})


def one_in(count):
    return st.integers(1, count).map(lambda drawn: drawn == count)


@st.composite
def size(draw, resource, style):
    """As the API server defaults it: a limit never comes without a request."""
    if style == "mixed":
        style = draw(st.sampled_from(["ratio", "equal", "request", "none", "zero"]))
    low = draw(st.integers(0, 9))
    request, limit = LADDER[resource][low], draw(rung(resource, low, min(low + 4, TOP)))
    written = {"ratio": f"{request}/{limit}", "equal": f"{request}/{request}", "zero": f"0/{limit}"}
    return (written | {"request": request, "none": None})[style]


@st.composite
def pods(draw):
    style = draw(st.sampled_from(["ratio", "ratio", "ratio", "equal", "equal", "mixed", "request", "none"]))

    def container(name, **fields):
        sizes = {resource: draw(size(resource, style)) for resource in RESOURCES}
        return objects.container(name, **sizes, **fields)

    def restart_for():
        return [resource for resource in RESOURCES if draw(one_in(8))]

    containers = [container(name, restart_for=restart_for()) for name in NAMES[: draw(st.integers(1, 2))]]
    spec = {"initContainers": []}
    if draw(one_in(3)):
        spec["initContainers"].append(container("proxy", restart_for=restart_for(), restartPolicy="Always"))
    if draw(one_in(4)):
        spec["initContainers"].insert(draw(st.integers(0, 1)), container("setup"))
    if draw(one_in(6)):
        spec["activeDeadlineSeconds"] = 100_000
    if draw(one_in(6)):
        spec["resources"] = draw(pod_level([*containers, *spec["initContainers"]]))
    return objects.pod("web-0", *containers, **spec)


@st.composite
def pod_level(draw, containers):
    def covering(resource, side, least):
        needed = sum(parse_quantity(c["resources"].get(side, {}).get(resource, 0)) for c in containers)
        enough = [size for size in LADDER[resource] if parse_quantity(size) >= max(needed, least)]
        return draw(st.sampled_from(enough[:3] or ["100" if resource == "cpu" else "100Gi"]))

    chosen = draw(st.sampled_from([RESOURCES, RESOURCES, ("cpu",), ("memory",)]))
    requests = {resource: covering(resource, "requests", 0) for resource in chosen}
    if draw(one_in(3)):
        return {"requests": requests}
    limits = {
        resource: covering(resource, "limits", parse_quantity(requests[resource])) for resource in chosen
    }
    return {"requests": limits if draw(one_in(3)) else requests, "limits": limits}


@st.composite
def recommendations(draw):
    entries = []
    for name in NAMES:
        if not draw(one_in(6)):
            entry = objects.recommendation(name, **{resource: draw(rung(resource)) for resource in RESOURCES})
            if draw(one_in(4)):
                entry |= {"lowerBound": draw(some_amounts(0, 3)), "upperBound": draw(some_amounts(8))}
            entries.append(entry)
    return {"containerRecommendations": entries}


@st.composite
def vpas(draw, boost=None):
    boosts = st.sampled_from([1, 2, 3, 20, "50m", "2"]).map(objects.boost)
    choices = {
        "mode": st.just("Off"),
        "minAllowed": some_amounts(0, 8),
        "maxAllowed": some_amounts(4),
        "controlledResources": st.sampled_from([["cpu"], ["memory"], []]),
        "controlledValues": st.just("RequestsOnly"),
    }
    policies = [
        {"containerName": name} | {key: draw(choice) for key, choice in choices.items() if draw(one_in(4))}
        for name in draw(st.lists(st.sampled_from(["*", *NAMES]), max_size=2, unique=True))
    ]
    spec = {"startupBoost": draw(boosts)} if boost or (boost is None and draw(st.booleans())) else {}
    mode = "Off" if draw(one_in(10)) else "InPlaceOrRecreate"
    status = {"recommendation": draw(recommendations())}
    manifest = objects.vpa("web", mode, policies=policies, **spec) | {"status": status}
    if draw(one_in(6)):
        status["conditions"] = to_builtins(hinted(convert(manifest, Vpa), ADAPTIVE).status.conditions)
    return manifest


@st.composite
def limit_range_items(draw, pod):
    """Mostly such that they admit the pod, or else there is nothing to prove."""
    containers = pod["spec"]["containers"] + pod["spec"]["initContainers"]
    items = []
    for kind, gather in (("Container", list), ("Pod", lambda values: [sum(values)])):
        item = {}
        for resource in RESOURCES:
            requests, limits = (
                gather([parse_quantity(c["resources"].get(side, {}).get(resource, 0)) for c in containers])
                for side in ("requests", "limits")
            )
            item = draw(with_rules(item, resource, requests, limits))
        if item and draw(st.booleans()):
            items.append({"type": kind, **item})
    return items


@st.composite
def with_rules(draw, item, resource, requests, limits):
    ladder = LADDER[resource]
    ratio = max(
        (limit / request for request, limit in zip(requests, limits, strict=True) if request), default=0
    )
    choices = {
        "min": [size for size in ladder if parse_quantity(size) <= min(requests)][-3:],
        "max": [size for size in ladder if parse_quantity(size) >= max(*limits, *requests)][:3],
        "maxLimitRequestRatio": [size for size in RATIOS if parse_quantity(size) >= ratio > 0][:2],
    }
    rules = {
        key: draw(st.sampled_from(sizes)) for key, sizes in choices.items() if sizes and draw(st.booleans())
    }
    if len(rules) == len(choices):
        least, most, most_ratio = map(parse_quantity, rules.values())
        if most_ratio >= most / least:
            del rules["maxLimitRequestRatio"]  # The server refuses a ratio that min and max already rule out.
    return item | {key: item.get(key, {}) | {resource: size} for key, size in rules.items()}


SCOPES = (
    {},
    {},
    {"scopes": ["NotBestEffort"]},
    {"scopes": ["Terminating"]},
    {"scopes": ["NotTerminating", "NotBestEffort"]},
    {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "Exists"}]}},
    {
        "scopeSelector": {
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": "NotIn", "values": ["high"]}]
        }
    },
)


@st.composite
def quota_specs(draw, pod):
    """Mostly with room for the pod, and not much more."""
    containers = pod["spec"]["containers"] + pod["spec"]["initContainers"]
    names = ["cpu", "requests.cpu", "limits.cpu", "memory", "requests.memory", "limits.memory"]
    hard = {}
    for name in draw(st.lists(st.sampled_from(names), min_size=1, max_size=3, unique=True)):
        side, _, resource = name.rpartition(".")
        sizes = [c["resources"].get(side or "requests", {}).get(resource) for c in containers]
        if all(sizes) or not hard or draw(one_in(4)):
            needed = sum(parse_quantity(size or 0) for size in sizes)
            enough = [size for size in LADDER[resource] if parse_quantity(size) >= needed]
            hard[name] = draw(st.sampled_from(enough[:4] or LADDER[resource]))
    scope = draw(st.sampled_from(SCOPES))
    if "NotBestEffort" in scope.get("scopes", ()) and draw(one_in(4)):
        hard = {"pods": "0"}
    return {"hard": hard, **scope}


@st.composite
def worlds(draw, boost=None):
    pod = draw(pods())
    return {
        "pod": pod,
        "vpa": draw(vpas(boost)),
        "later": draw(recommendations()),
        "limits": draw(limit_range_items(pod)),
        "quotas": [draw(quota_specs(pod)) for _ in range(draw(st.sampled_from([1, 0, 1, 2, 0])))],
        "restricted later": draw(one_in(4)),
        "replicas": draw(st.sampled_from([1, 1, 1, 3])),
    }
