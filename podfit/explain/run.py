"""Reads what one VPA's explanation needs, and prints it."""

import time

from podfit.explain import prose
from podfit.explain.explanation import Derivation, derive, explain
from podfit.kubectl.output import remark, show, show_data
from podfit.kubectl.session import Session
from podfit.survey.cluster_view import Assessment, ClusterView
from podfit.survey.installs import Installs
from recommender.explain import Checkpoint, load_histories, rules_of
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


async def run(session: Session) -> int:
    view = await ClusterView.read(session)
    await view.count_other_tenants()
    now = time.time()
    assessments = view.assess_all(now)
    if not assessments:
        raise Fatal("the VPA has just been deleted, or cannot be planned for")
    assessment = min(assessments, key=lambda one: one.overridden_by is not None)
    notes = view.notes()
    if others := [one.vpa.metadata.name for one in assessments if one is not assessment]:
        notes.append(f"Other VPAs target this workload too: {', '.join(others)}.")
    targets = await _derive(session, view.installs, assessment, notes)
    explanation = explain(assessment, targets, notes, now)
    if session.options.output:
        show_data(explanation, session.options.output)
    else:
        show(prose.lines(explanation))
        remark(*notes)
    return 0


async def _derive(
    session: Session, installs: Installs, assessment: Assessment, notes: list[str]
) -> list[Derivation]:
    """Adds to `notes` what it had to assume or could not read."""
    vpa = assessment.vpa
    found = installs.recommender_of(vpa)
    rules = rules_of(vpa, assessment.pods, found.settings if found else None)
    if found is None:
        notes.append(f"{installs.why_assumed('recommender')}, so the calculation assumes the default flags.")
    elif not found.settings.has_checkpoints:
        notes.append("The recommender runs with --storage=prometheus, so it saves no history to show.")
        return derive(assessment, {}, rules)
    try:
        checkpoints = await session.read_all(kinds.CHECKPOINT, Checkpoint, session.namespace)
    except ApiError as error:
        notes.append(f"Cannot read checkpoints: {error}")
        return derive(assessment, {}, rules)
    histories, problems = load_histories(vpa, checkpoints, rules)
    notes += problems
    return derive(assessment, histories, rules)
