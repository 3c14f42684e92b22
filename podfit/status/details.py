"""The second table of the status: each container's limits and past, and the rules behind its target."""

from collections import defaultdict
from datetime import datetime
from typing import Final

from podfit.kubectl.output import amount, request_and_limit, time_between
from podfit.status.figures import Row, Status
from podfit.survey.rules import Remark, learning_left
from vpa_core.api.quantity import RESOURCES

HEADINGS: Final = (
    "CPU-SUBMITTED",
    "CPU-REC",
    "CPU-LIMIT",
    "MEM-SUBMITTED",
    "MEM-REC",
    "MEM-LIMIT",
    "HISTORY",
    "RESIZED",
    "RESTARTS",
)
_MOST_NAMES: Final = 5


def cells(row: Row, now: datetime) -> list[str]:
    found = []
    for resource in RESOURCES:
        sizes = row.sizes(resource)
        found += [
            request_and_limit(resource, sizes.submitted_request, sizes.submitted_limit),
            amount(resource, sizes.recommended),
            amount(resource, sizes.limit),
        ]
    resized = f"{time_between(row.last_resize.time, now)} ago" if row.last_resize else "-"
    return [*found, _history(row, now), resized, _restarts(row, now)]


def rules(status: Status, *, with_namespaces: bool) -> list[str]:
    """A line for each rule, since on the first day one rule applies to every container."""
    subjects = _subjects(status, with_namespaces=with_namespaces)
    return [f"{reason}: {why} ({listed(names)})" for (reason, why), names in subjects.items()]


def rules_in_sentences(status: Status) -> list[str]:
    """As `rules`, but with one container's whole message in place of the reason's name."""
    cases: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row in (row for row in status.items if row.state != "overridden"):
        for rule in (*row.cpu.rules, *row.memory.rules):
            cases[rule.reason, _why(rule)].setdefault(f"{row.namespace}/{row.vpa}", rule.message)
    sentences = []
    for messages in cases.values():
        first, *others = messages
        likewise = f" This also holds for {listed(others)}." if others else ""
        sentences.append(f"In {first}, {messages[first]}.{likewise}")
    return sentences


def _subjects(status: Status, *, with_namespaces: bool) -> dict[tuple[str, str], list[str]]:
    subjects: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for row in status.items:
        if row.state == "overridden":
            continue
        resources: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for resource in RESOURCES:
            for rule in row.sizes(resource).rules:
                resources[rule.reason, _why(rule)][resource] = None
        name = f"{f'{row.namespace}/' if with_namespaces else ''}{row.vpa}/{row.container}"
        for key, which in resources.items():
            subjects[key].append(name if len(which) == len(RESOURCES) else f"{name} {', '.join(which)}")
    return subjects


def _why(rule: Remark) -> str:
    """What comes before the colon is in the tables."""
    return rule.message.partition(": ")[2] or rule.message


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _history(row: Row, now: datetime) -> str:
    since = row.cpu.history_since or row.memory.history_since
    length = time_between(since, now) if since else "-"
    # In state `learning`, the first table has the time left.
    until = row.learning_until if row.state != "learning" else None
    return f"{length} (learning, {learning_left(until, now)})" if until else length


def _restarts(row: Row, now: datetime) -> str:
    restarts = row.restarts
    time, reason = restarts.last_time, restarts.last_reason
    if restarts.last_oom_kill:
        time, reason = restarts.last_oom_kill, "OOMKilled"
    return f"{restarts.count} ({reason} {time_between(time, now)} ago)" if time else str(restarts.count)
