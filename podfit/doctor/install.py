"""What is installed: podfit's Deployments and published settings, and upstream's Deployments."""

import re
from dataclasses import dataclass

from podfit.components import COMPONENTS, components_of
from podfit.kubectl.session import Session
from podfit.survey.installs import Installs, find_installs
from vpa_core.api.meta import Metadata, Object, View
from vpa_core.api.scope import Scope
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.runtime.published import NAME_LABEL

_UPSTREAM_IMAGE = re.compile(rf"(?:^|/)(?:vpa|vertical-pod-autoscaler)-({'|'.join(COMPONENTS)})[^/]*$")


class _Container(View, frozen=True):
    image: str = ""
    args: tuple[str, ...] = ()


class _PodSpec(View, frozen=True):
    service_account_name: str = "default"
    containers: tuple[_Container, ...] = ()


class _Template(View, frozen=True):
    spec: _PodSpec = _PodSpec()


class _Spec(View, frozen=True):
    replicas: int = 0
    template: _Template = _Template()


class _Status(View, frozen=True):
    ready_replicas: int = 0


class Deployment(Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def arguments(self) -> list[str]:
        return [argument for container in self.spec.template.spec.containers for argument in container.args]

    @property
    def is_podfit(self) -> bool:
        return (NAME_LABEL, "podfit") in self.metadata.labels.items()

    @property
    def components(self) -> tuple[str, ...]:
        """The autoscaler components that it runs, podfit's or upstream's."""
        if self.is_podfit:
            return components_of(self.arguments[0]) if self.arguments else ()
        images = (container.image for container in self.spec.template.spec.containers)
        return tuple(match[1] for image in images if (match := _UPSTREAM_IMAGE.search(image)))

    @property
    def scope(self) -> Scope:
        ignored = self.flag("ignored-vpa-object-namespaces").split(",")
        return Scope(self.flag("vpa-object-namespace"), frozenset(ignored))

    def flag(self, name: str, default: str = "") -> str:
        """The last value given; `true` for a bare switch."""
        arguments, value = self.arguments, default
        for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
            written, equals, given = argument.partition("=")
            if written in (f"--{name}", f"-{name}"):
                value = given if equals else "true" if following.startswith("-") else following
        return value

    @property
    def is_dry_run(self) -> bool:
        return self.flag("dry-run") == "true"

    @property
    def log_advice(self) -> str:
        return f"Find out why: kubectl logs -n {self.metadata.namespace} deployment/{self.metadata.name}"


@dataclass(frozen=True)
class Install:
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
