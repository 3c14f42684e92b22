"""Runs every check, whatever the others find."""

from collections import Counter
from collections.abc import AsyncIterator, Callable

from rich.text import Text

from podfit.doctor import conflicts, hpas, leases, platform, processes, signals, webhook
from podfit.doctor.check import Install, Result, failed, find_install, skipped
from podfit.kubectl.output import show, show_data, text
from podfit.kubectl.session import Session
from vpa_core.failure import Fatal, first_of
from vpa_core.kube.errors import ApiError

Check = Callable[[Session, Install], AsyncIterator[Result]]

_CHECKS: dict[str, Check] = {
    "server": platform.server_version,
    "resize": platform.resize_support,
    "crds": platform.crds,
    "metrics": platform.metrics_api,
    "components": processes.components,
    "permissions": processes.permissions,
    "leaders": leases.leaders,
    "signals": signals.signals,
    "webhook": webhook.webhook,
    "vpas": conflicts.vpas,
    "hpas": hpas.hpas,
    "rivals": conflicts.rivals,
}
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


async def run(session: Session) -> int:
    install = await find_install(session)
    found = []
    for name, check in _CHECKS.items():
        for result in await _results(check, session, install):
            found.append({"check": name, **result._asdict()})
            if not session.options.output:
                _print(name, result)
    tally = Counter(entry["status"] for entry in found)
    if session.options.output:
        show_data({"items": found}, session.options.output)
    else:
        show([Text(), text(", ".join(f"{status}: {tally[status]}" for status in _STYLES if tally[status]))])
    return 1 if tally["failed"] else 0


async def _results(check: Check, session: Session, install: Install) -> list[Result]:
    results = []
    try:
        async for result in check(session, install):
            results.append(result)
    except* (ApiError, Fatal) as errors:
        results.append(_unanswered(first_of(errors)))
    return results


def _unanswered(error: BaseException) -> Result:
    cause = error.__cause__ if isinstance(error, Fatal) else error
    if isinstance(cause, ApiError) and cause.is_unauthorized:
        return skipped(cause.message, "Run this as someone who may, or narrow it with -n.")
    return failed(f"could not be checked: {error}", "Mend any failure above, and run this again.")


def _print(name: str, result: Result) -> None:
    status = text(f"{result.status:<9}", _STYLES[result.status])
    lines = [Text.assemble(status, f"{name:<13}", text(result.message))]
    if result.advice:
        lines.append(text(" " * 22 + result.advice, "cyan"))
    show(lines)
