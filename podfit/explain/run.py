"""Reads what one VPA's explanation needs, and prints it."""

import time

from podfit.explain import prose
from podfit.explain.derivation import Derivation, derive
from podfit.explain.explanation import explain
from podfit.kubectl.output import remark, show, show_data
from podfit.kubectl.session import Session
from podfit.survey.cluster_view import Assessment, ClusterView
from podfit.survey.installs import Installs
from recommender.controller.registry import container_names
from recommender.history import checkpoint
from recommender.policy import Defaults
from recommender.storage.checkpoint_objects import Checkpoint
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


async def run(session: Session) -> int:
    survey = await ClusterView.read(session)
    await survey.count_other_tenants()
    now = time.time()
    assessments = survey.assess_all(now)
    if not assessments:
        raise Fatal("the VPA has just been deleted, or cannot be planned for")
    assessment = min(assessments, key=lambda one: one.overridden_by is not None)
    notes = survey.notes()
    if others := [one.vpa.metadata.name for one in assessments if one is not assessment]:
        notes.append(f"Other VPAs target this workload too: {', '.join(others)}.")
    targets = await _derive(session, survey.installs, assessment, notes)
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
    defaults = found.settings.defaults if found else Defaults()
    names = [name for pod in assessment.pods for name in container_names(pod, sidecars=defaults.sidecars)]
    published = [entry.container_name for entry in vpa.status.recommendation.container_recommendations]
    rules = defaults.rules(vpa, dict.fromkeys(names or published))
    if found is None:
        notes.append(f"{installs.why_assumed('recommender')}, so the calculation assumes the default flags.")
    elif not found.settings.has_checkpoints:
        notes.append("The recommender runs with --storage=prometheus, so it saves no history to show.")
        return derive(assessment, {}, rules)
    histories = {}
    for stored in await _checkpoints(session, notes):
        name = stored.spec.container_name
        if stored.vpa == vpa.key and name in rules:
            try:
                histories[name] = checkpoint.load(stored.status, stored.extras, rules[name].tuning)
            except checkpoint.BadCheckpoint as error:
                notes.append(f"Checkpoint {stored.metadata.name} is of no use: {error}")
    return derive(assessment, histories, rules)


async def _checkpoints(session: Session, notes: list[str]) -> list[Checkpoint]:
    try:
        return list(await session.read_all(kinds.CHECKPOINT, Checkpoint, session.namespace))
    except ApiError as error:
        notes.append(f"Cannot read checkpoints: {error}")
        return []
