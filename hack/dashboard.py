"""The Grafana dashboard. `make manifests` writes it to helm/podfit/files/dashboard.json."""

import re
import string
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

DATA_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
COLUMNS = 24
JOB = 'job=~"$job"'
VPAS = f'{JOB}, vpa_namespace=~"$namespace", vpa_name=~"$vpa"'
BY_VPA = "vpa_namespace, vpa_name"
VPA_LEGEND = "{{vpa_namespace}}/{{vpa_name}}"
NAMESPACES = f'{JOB}, vpa_namespace=~"$namespace"'
RATE = "$__rate_interval"
RANGE = "$__range"


@dataclass(frozen=True)
class Panel:
    title: str
    description: str
    queries: dict[str, str]
    """By legend."""
    kind: str = "timeseries"
    unit: str = "short"
    worrying: bool = False
    """Any value above 0 needs a look."""
    signed: bool = False


def increase(series: str, by: str = "", *, within: str = VPAS, window: str = RANGE) -> str:
    return f"sum by ({by}) (increase({series}{{{within}}}[{window}]))"


def top(series: str, by: str, within: str = VPAS) -> str:
    return f"sort_desc(topk(15, round({increase(series, by, within=within)}) > 0))"


def per_minute(series: str, by: str = "", within: str = VPAS) -> str:
    return f"60 * sum by ({by}) (rate({series}{{{within}}}[{RATE}]))"


def quantile(share: float, series: str, labels: str = "") -> str:
    within = f"{JOB}, {labels}" if labels else JOB
    return f"histogram_quantile({share}, sum by (le) (rate({series}_bucket{{{within}}}[{RATE}])))"


def pods_now(state: str, description: str, *, worrying: bool = False) -> Panel:
    query = f'sum(podfit_updater_pods{{{JOB}, state="{state}"}})'
    return Panel(f"Pods {state}", description, {state: query}, "stat", worrying=worrying)


def sizes(resource: str, title: str, unit: str) -> Panel:
    queries = {
        series: f'sum(podfit_recommender_container_{series}{{{VPAS}, resource="{resource}"}})'
        for series in ("request", "target", "usage")
    }
    description = "One average pod of each selected VPA, summed. Needs monitoring.containerMetrics=true."
    return Panel(f"{title}: request, target and usage", description, queries, unit=unit)


def savings(resource: str, title: str, unit: str) -> list[Panel]:
    within, legend = f'{NAMESPACES}, resource="{resource}"', "{{vpa_namespace}}"
    saved, possible = (
        f"sum by (vpa_namespace) (podfit_updater_{name}_requests{{{within}}})"
        for name in ("saved", "savable")
    )
    freed, added = (
        increase(f"podfit_updater_{name}_request_seconds_total", "vpa_namespace", within=within)
        for name in ("freed", "added")
    )
    hours, per_hour = ("Core-hours", 3600) if resource == "cpu" else ("GiB-hours", 3600 * 2**30)
    return [
        Panel(
            f"{title} saved",
            "Submitted less present requests. Growth counts against it.",
            {legend: saved},
            unit=unit,
            signed=True,
        ),
        Panel(
            f"{title} still to save",
            "Present requests less their targets.",
            {legend: possible},
            unit=unit,
            signed=True,
        ),
        Panel(
            f"{hours} saved",
            "In the chosen time range. The 15 namespaces that saved most.",
            {legend: f"sort_desc(topk(15, ({freed} - {added}) / {per_hour}))"},
            "bargauge",
            signed=True,
        ),
    ]


def harm(kind: str, title: str, description: str) -> Panel:
    count = increase("podfit_updater_harm_total", "vpa_namespace", within=f'{NAMESPACES}, kind="{kind}"')
    queries = {"{{vpa_namespace}}": f"sort_desc(topk(15, round({count})))"}
    return Panel(
        f"{title} by namespace",
        f"{description}, in the chosen time range.",
        queries,
        "bargauge",
        worrying=True,
    )


RESIZES = "vpa_updater_in_place_updated_pods_total"
FAILURES = "vpa_updater_failed_in_place_update_attempts_total"
FALLBACKS = "podfit_updater_fallback_evictions_total"
EVICTIONS = "vpa_updater_evicted_pods_total"
ADMISSION_LATENCY = "vpa_admission_controller_admission_latency_seconds"


def success_rate() -> str:
    """RESIZES counts what the API server accepted, even if the kubelet then failed it."""
    accepted = increase(RESIZES, BY_VPA)
    # A VPA has no series for a failure that it has never had.
    failed, never_accepted = (
        f"({increase(FAILURES, BY_VPA, within=within)} or 0 * {accepted})"
        for within in (VPAS, f'{VPAS}, reason=~"InPlaceUpdate(QoSChange|Unsupported|Refused)|UnboostError"')
    )
    return f"sort(bottomk(15, clamp_min(1 - {failed} / ({accepted} + {never_accepted}), 0) >= 0))"


NOW = [
    pods_now("boosted", "Running with a startup CPU boost."),
    pods_now("resizing", "The kubelet is applying a new size."),
    pods_now("deferred", "The new size fits the node, but not its free room.", worrying=True),
    pods_now("infeasible", "The new size can never fit the pod's node.", worrying=True),
    pods_now("held", "Kept from the target on purpose. The VPA's conditions say why.", worrying=True),
    pods_now("settled", "At a size that needs no change."),
]
FLEET = [
    Panel(
        "VPAs by update mode",
        "The VPAs that this recommender serves.",
        {"{{update_mode}}": f"sum by (update_mode) (vpa_recommender_vpa_objects_count{{{JOB}}}) > 0"},
    ),
    Panel(
        "Pods by state",
        "Pods of VPAs that update running pods, other than settled ones.",
        {"{{state}}": f'sum by (state) (podfit_updater_pods{{{JOB}, state!="settled"}})'},
    ),
    Panel(
        "Changes a minute",
        "Resizes include the ends of boosts. Evictions include fallbacks.",
        {
            "resizes": per_minute(RESIZES),
            "failed resizes": per_minute(FAILURES),
            "evictions": per_minute(EVICTIONS),
            "boosts": per_minute("podfit_admission_boosted_pods_total", within=JOB),
        },
    ),
]
HARM = [
    harm("oom_kill", "OOM kills", "In pods that podfit had sized"),
    harm("rescue", "Rescues", "Pods whose limits had to be raised"),
    harm("undone_shrink", "Undone shrinks", "Pods that were given back what they had"),
]
OUTCOMES = [
    Panel(
        "In-place success rate by VPA",
        "The share of resizes that did not fail, in the chosen time range. The 15 worst.",
        {VPA_LEGEND: success_rate()},
        "bargauge",
        "percentunit",
    ),
    Panel("Evictions by VPA", "In the chosen time range.", {VPA_LEGEND: top(EVICTIONS, BY_VPA)}, "bargauge"),
]
REASONS = [
    Panel(
        "Failed resizes by reason",
        "In the chosen time range.",
        {"{{reason}}": top(FAILURES, "reason")},
        "bargauge",
    ),
    Panel(
        "Fallbacks by reason",
        "Evictions that followed a failed resize, in the chosen time range.",
        {"{{reason}}": top(FALLBACKS, "reason")},
        "bargauge",
    ),
    Panel(
        "Blocked updates, adjustments and undos",
        "Times that the updater kept a pod from harm, in the chosen time range.",
        {"{{reason}}": top("podfit_updater_interventions_total", "reason")},
        "bargauge",
    ),
]
RESCUES = [
    Panel(
        "Rescues by VPA",
        "Limits that were raised before a kill or against throttling, in the chosen time range.",
        {VPA_LEGEND + " {{reason}}": top("podfit_updater_rescues_total", f"{BY_VPA}, reason")},
        "bargauge",
    ),
    Panel(
        "Rescues, earned shrinks and boosts after a restart",
        "Resizes a minute.",
        {
            name.replace("_", " "): per_minute(f"podfit_updater_{name}_total")
            for name in ("rescues", "ended_rescues", "earned_shrinks", "undone_shrinks", "reboosts")
        },
    ),
    Panel(
        "Beside HPAs",
        "Pods that were sized to suit an HPA, and changes to HPAs' targets, a minute.",
        {name: per_minute(f"podfit_updater_hpa_{name}_total") for name in ("resizes", "writes")},
    ),
    Panel(
        "Leaks: time until the kill",
        "Containers that grow on at a limit that may not rise.",
        {VPA_LEGEND: f"min by ({BY_VPA}) (podfit_updater_leak_seconds_left{{{VPAS}}})"},
        unit="s",
    ),
]
SIGNALS = [
    Panel(
        "Nodes by their signals",
        "Nodes with pods under an in-place VPA. `podfit doctor` names them, and says what to mend.",
        {
            "{{source}} {{problem}}": f"sum by (source, problem) (podfit_updater_signal_nodes{{{JOB}}})",
            **{
                f"with {signal}": f'sum(podfit_updater_signal_nodes{{{JOB}, {signal}="true"}}) or vector(0)'
                for signal in ("throttling", "stalls")
            },
        },
    ),
]
HEALTH = [
    Panel(
        "Replicas at work",
        "One recommender and one updater for each shard, and every webhook replica.",
        {"{{component}}": f"sum by (component) (podfit_component_active{{{JOB}}})"},
        "stat",
    ),
    Panel(
        "Age of usage",
        "Since the recommender last read usage.",
        {"age": f"time() - min(podfit_recommender_last_sample_timestamp_seconds{{{JOB}}})"},
        "stat",
        "s",
    ),
    Panel(
        "Oldest boost",
        "How long the longest-boosted pod has had its boost.",
        {"age": f"max(podfit_updater_oldest_boost_seconds{{{JOB}}})"},
        "stat",
        "s",
    ),
    Panel(
        "Certificate expires in",
        "The soonest among the webhook's replicas.",
        {"left": f"min(podfit_admission_certificate_expiry_timestamp_seconds{{{JOB}}}) - time()"},
        "stat",
        "s",
    ),
]
LATENCY = [
    Panel(
        "Webhook latency",
        "Time to answer a review. The lowest bucket is 10 ms, so smaller quantiles are estimates.",
        {"p50": quantile(0.5, ADMISSION_LATENCY), "p99": quantile(0.99, ADMISSION_LATENCY)},
        unit="s",
    ),
    Panel(
        "Webhook requests a minute",
        "Reviews by outcome, and requests that could not be reviewed.",
        {
            "{{status}}": per_minute(f"{ADMISSION_LATENCY}_count", "status", JOB),
            "not reviewed": per_minute("podfit_admission_errors_total", within=JOB),
        },
    ),
    Panel(
        "Pass latency, p99",
        "A recommender's round of samples, and the updater's work on one VPA.",
        {
            name: quantile(0.99, f"vpa_{name}_execution_latency_seconds", 'step="total"')
            for name in ("recommender", "updater")
        },
        unit="s",
    ),
]
COST = [
    Panel("CPU of podfit", "In cores.", {"{{pod}}": f"rate(process_cpu_seconds_total{{{JOB}}}[{RATE}])"}),
    Panel(
        "Memory of podfit", "Resident.", {"{{pod}}": f"process_resident_memory_bytes{{{JOB}}}"}, unit="bytes"
    ),
]
SECTIONS = {
    "Now": [NOW, FLEET],
    "Savings and harm": [savings("cpu", "CPU cores", "short"), savings("memory", "Memory", "bytes"), HARM],
    "Resizes and evictions": [OUTCOMES, REASONS],
    "Rescues": [RESCUES, SIGNALS],
    "Sizes": [[sizes("cpu", "CPU cores", "short"), sizes("memory", "Memory", "bytes")]],
    "Components": [HEALTH, LATENCY, COST],
}

_LAST_VALUE = {"reduceOptions": {"calcs": ["lastNotNull"], "fields": "", "values": False}}
_OPTIONS = {
    "timeseries": {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    },
    "stat": {**_LAST_VALUE, "colorMode": "value", "graphMode": "none"},
    "bargauge": {**_LAST_VALUE, "orientation": "horizontal", "displayMode": "basic"},
}


def _field_defaults(panel: Panel) -> Json:
    defaults: Json = {"unit": panel.unit} | ({} if panel.signed else {"min": 0})
    if panel.kind == "timeseries":
        return defaults | {"color": {"mode": "palette-classic"}, "custom": {"fillOpacity": 10}}
    steps = [(None, "blue"), (1, "orange")] if panel.worrying else [(None, "blue")]
    if panel.kind == "bargauge":
        # Without a display name, Grafana leaves a lone bar unnamed.
        (legend,) = panel.queries
        defaults |= {"noValue": "None", "displayName": re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", legend)}
    if panel.unit == "percentunit":
        defaults["max"] = 1
        steps = [(None, "red"), (0.75, "orange"), (0.95, "green")]
    thresholds = {"mode": "absolute", "steps": [{"value": value, "color": color} for value, color in steps]}
    return defaults | {"color": {"mode": "thresholds"}, "thresholds": thresholds}


def _panel(panel: Panel) -> Json:
    is_graph = panel.kind == "timeseries"
    targets = [
        {"refId": ref, "expr": query, "legendFormat": legend, "range": is_graph, "instant": not is_graph}
        for ref, (legend, query) in zip(string.ascii_uppercase, panel.queries.items(), strict=False)
    ]
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "datasource": DATA_SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": _field_defaults(panel), "overrides": []},
        "options": _OPTIONS[panel.kind],
    }


def _lay_out() -> list[Json]:
    placed, y = [], 0
    for title, lines in SECTIONS.items():
        position = {"x": 0, "y": y, "w": COLUMNS, "h": 1}
        placed.append({"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": position})
        y += 1
        for line in lines:
            width, height = COLUMNS // len(line), 4 if line[0].kind == "stat" else 8
            for index, panel in enumerate(line):
                position = {"x": index * width, "y": y, "w": width, "h": height}
                placed.append(_panel(panel) | {"gridPos": position})
            y += height
    return [{"id": number, **panel} for number, panel in enumerate(placed, 1)]


def _variable(name: str, series: str, label: str, *, has_all: bool = True) -> Json:
    variable = {
        "type": "query",
        "name": name,
        "datasource": DATA_SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # whenever the time range changes
        "sort": 1,
    }
    everything = {"text": "All", "value": "$__all"}
    choices = {"multi": True, "includeAll": True, "allValue": ".*", "current": everything}
    return variable | choices if has_all else variable


def dashboard() -> Json:
    names = f"{RESIZES}|{EVICTIONS}|podfit_recommender_container_target"
    per_vpa = f'__name__=~"{names}", {JOB}'
    per_namespace = f'__name__=~"{names}|podfit_updater_harm_total", {JOB}'
    variables = [
        {"type": "datasource", "name": "datasource", "query": "prometheus"},
        _variable("job", "podfit_component_active", "job", has_all=False),
        _variable("namespace", f"{{{per_namespace}}}", "vpa_namespace"),
        _variable("vpa", f'{{{per_vpa}, vpa_namespace=~"$namespace"}}', "vpa_name"),
    ]
    return {
        "uid": "podfit",
        "title": "podfit",
        "tags": ["kubernetes", "autoscaling"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": variables},
        "panels": _lay_out(),
    }
