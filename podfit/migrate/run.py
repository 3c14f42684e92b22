"""Previews or makes the moves, one VPA at a time."""

from collections import Counter
from collections.abc import Callable

from podfit.kubectl.output import Data, counted, remark, show, show_data, text
from podfit.kubectl.selection import Selection
from podfit.kubectl.session import Session
from podfit.migrate.moves import UNSET, Move, merge_patch, plan_migration, plan_rollback, written_mode
from vpa_core.api.vpa import UpdateMode, Vpa
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient, retry_transient
from vpa_core.kube.errors import ApiError

Planner = Callable[[Vpa], Move | None]

_CONFLICT_ATTEMPTS = 5
_STYLES = {"planned": "cyan", "changed": "green", "skipped": "yellow", "failed": "red"}


class Outcome(Data, frozen=True):
    namespace: str
    name: str
    before: str
    after: str
    result: str
    message: str


async def run(session: Session, *, apply: bool, rollback: bool) -> int:
    options = session.options
    selection = await Selection.read(session)
    remark(*selection.problems())
    plan = plan_rollback if rollback else plan_migration
    outcomes = []
    try:
        for vpa in selection.vpas():
            if move := plan(vpa):
                outcome = await _settle(session, vpa, move, plan, apply=apply)
                outcomes.append(outcome)
                if not options.output:
                    _print(outcome)
    finally:
        # A run that is cut short still says what it changed.
        if options.output:
            show_data({"items": outcomes}, options.output)
    results = Counter(outcome.result for outcome in outcomes)
    remark(_summary(session, results, "roll back" if rollback else "migrate"))
    return 1 if results["failed"] else 0


async def _settle(session: Session, vpa: Vpa, move: Move, plan: Planner, *, apply: bool) -> Outcome:
    result, message = ("skipped", move.obstacle) if move.obstacle else ("planned", "")
    if result == "planned" and apply:
        try:
            result, message = await _make(session.client, vpa, move, plan)
        except ApiError as error:
            # An outage ends the run. A 500 is what a broken webhook gives, perhaps for this VPA alone.
            if error.is_transient and error.status != 500:
                raise
            result, message = "skipped" if error.is_not_found else "failed", error.message
            if error.cause("FieldValueNotSupported"):
                message = "the installed CRD lacks that mode; run `podfit doctor`"
    return Outcome(*vpa.key, before=written_mode(vpa), after=move.to, result=result, message=message)


@retry_transient
async def _make(client: KubeClient, vpa: Vpa, move: Move, plan: Planner) -> tuple[str, str]:
    """Safe to repeat: a write whose answer was lost shows as a conflict, and then as done."""
    path = kinds.VPA.path(*vpa.key)
    wanted = UpdateMode.RECREATE if move.to == UNSET else move.to
    for _ in range(_CONFLICT_ATTEMPTS):
        try:
            stored = await client.patch(path, merge_patch(vpa, move), Vpa)
        except ApiError as error:
            if not error.is_conflict:
                raise
            vpa = await client.get(path, Vpa)
            if plan(vpa) == move:
                continue
            return ("changed", "") if vpa.mode == wanted else ("skipped", "someone has just edited it")
        if stored.mode != wanted:
            return "failed", f"a webhook set it to {stored.mode}; turn off --migrate-to-in-place first"
        return "changed", ""
    return "failed", "it keeps changing; run this again"


def _print(outcome: Outcome) -> None:
    why = f": {outcome.message}" if outcome.message else ""
    change = f"{outcome.namespace}/{outcome.name}  {outcome.before} -> {outcome.after}{why}"
    show([text("") + text(f"{outcome.result:<9}", _STYLES[outcome.result]) + text(change)])


def _summary(session: Session, results: Counter[str], verb: str) -> str:
    if not results:
        return f"Nothing to {verb} in {session.place}."
    tally = ", ".join(f"{count} {result}" for result, count in results.items())
    advice = " Nothing was changed; add --apply." if results["planned"] else ""
    return f"{counted(results.total(), 'VPA')}: {tally}.{advice}"
