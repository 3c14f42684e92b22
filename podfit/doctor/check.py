"""What a check is given, and what it finds."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from podfit.kubectl.session import Session
from podfit.survey.deployment import Deployment
from podfit.survey.installs import Installs, find_installs
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError


@dataclass(frozen=True)
class Install:
    """podfit's Deployments and published settings, and upstream's Deployments."""

    ours: list[Deployment]
    upstream: list[Deployment]
    published: Installs
    denial: ApiError | None
    """Set if Deployments could not be read."""

    @property
    def is_absent(self) -> bool:
        return not (self.ours or self.published.updaters or self.published.recommenders)


async def find_install(session: Session) -> Install:
    """With -n, only the installs that work in that namespace."""
    home, namespace = session.options.podfit_namespace, session.namespace
    published = await find_installs(session)
    published = Installs(
        [found for found in published.updaters if not namespace or namespace in found.settings.scope],
        [found for found in published.recommenders if not namespace or namespace in found.settings.scope],
        published.is_complete,
    )
    try:
        deployments = await session.read_all(kinds.DEPLOYMENT, Deployment, "")
    except ApiError as error:
        if error.status != 403:
            raise
        return Install([], [], published, error)
    relevant = [d for d in deployments if d.components and (not namespace or namespace in d.scope)]
    ours = [d for d in relevant if d.is_podfit and home in ("", d.metadata.namespace)]
    return Install(ours, [d for d in relevant if not d.is_podfit and d.spec.replicas], published, None)


class Result(NamedTuple):
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str
    advice: str = ""


ok = partial(Result, "ok")
warning = partial(Result, "warning")
failed = partial(Result, "failed")
skipped = partial(Result, "skipped")
