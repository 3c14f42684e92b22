"""A Deployment that may run an autoscaler component, podfit's or upstream's."""

import re

from podfit.components import COMPONENTS, components_of
from vpa_core.api.meta import Metadata, Object, View
from vpa_core.api.scope import Scope
from vpa_core.runtime.names import DRY_RUN_SUFFIX
from vpa_core.runtime.published import NAME_LABEL

_UPSTREAM_IMAGE = re.compile(rf"(?:^|/)(?:vpa|vertical-pod-autoscaler)-({'|'.join(COMPONENTS)})[^/]*$")


class _Variable(View, frozen=True):
    name: str
    value: str = ""


class _Container(View, frozen=True):
    image: str = ""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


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
        """The last value given, else that of podfit's variable for it; `true` for a bare switch."""
        arguments, value = self.arguments, self._variable(name) or default
        for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
            written, equals, given = argument.partition("=")
            if written in (f"--{name}", f"-{name}"):
                value = given if equals else "true" if following.startswith("-") else following
        return value

    def is_on(self, switch: str) -> bool:
        return self.flag(switch).lower() in ("true", "t", "1", "yes", "y", "on")

    def _variable(self, flag: str) -> str:
        """Only what the Deployment spells out, so not the values of `valueFrom` or `envFrom`."""
        values = {v.name.upper(): v.value for c in self.spec.template.spec.containers for v in c.env}
        return values.get(f"PODFIT_{flag.upper().replace('-', '_')}", "") if self.is_podfit else ""

    @property
    def is_dry_run(self) -> bool:
        return self.is_on("dry-run")

    @property
    def webhook_configuration(self) -> str:
        """Empty unless it runs podfit's webhook."""
        name = self.flag("webhook-config-name", "vpa-webhook-config") + DRY_RUN_SUFFIX * self.is_dry_run
        return name if self.is_podfit and "admission" in self.components else ""

    @property
    def log_advice(self) -> str:
        return f"Find out why: kubectl logs -n {self.metadata.namespace} deployment/{self.metadata.name}"
