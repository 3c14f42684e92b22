"""The MutatingWebhookConfiguration: what we register, and which webhooks are ours or a rival's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import replace

from vpa_core.api.annotations import PROBE, PROBE_QUESTION
from vpa_core.api.meta import Labels, Object, View
from vpa_core.api.scope import Scope
from vpa_core.api.selector import Requirement, Selector

WEBHOOK_NAME = "vpa.k8s.io"
DRY_RUN_WEBHOOK_NAME = "dry-run.vpa.k8s.io"

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_LABEL = re.compile(r"([\w./-]+) *: *([\w.-]*)")


class Service(View, frozen=True):
    namespace: str
    name: str


class ClientConfig(View, frozen=True):
    service: Service | None = None
    url: str = ""
    ca_bundle: bytes = b""

    @property
    def host(self) -> str:
        """The name that the API server expects in the certificate."""
        if self.service:
            return f"{self.service.name}.{self.service.namespace}.svc"
        return urlsplit(self.url).hostname or ""


class Rule(View, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


_POD_RULE = Rule(("CREATE",), ("",), ("v1",), ("pods",))
_VPA_RULE = Rule(("CREATE", "UPDATE"), ("autoscaling.k8s.io",), ("*",), ("verticalpodautoscalers",))


class Webhook(View, frozen=True):
    name: str = ""
    client_config: ClientConfig = ClientConfig()
    rules: tuple[Rule, ...] = ()
    namespace_selector: Selector = Selector()
    object_selector: Selector = Selector()
    admission_review_versions: tuple[str, ...] = ()
    side_effects: str = ""
    failure_policy: str = ""
    reinvocation_policy: str = ""
    timeout_seconds: int = 0


class Configuration(Object, frozen=True):
    webhooks: tuple[Webhook, ...] = ()


@dataclass(frozen=True)
class WebhookPlan:
    address: ClientConfig
    scope: Scope
    timeout_seconds: int
    fail_closed: bool
    dry_run: bool
    own_namespace: str = ""

    def webhooks(self, ca_bundle: bytes) -> list[Webhook]:
        """The updater probes from our own namespace. If that is ignored, the probe needs a way in."""
        main = self.main_webhook(ca_bundle)
        if self.own_namespace not in self.scope.ignored or self.dry_run:
            return [main]
        for_probes = replace(
            main,
            name=f"probe.{WEBHOOK_NAME}",
            rules=(replace(_VPA_RULE, operations=("CREATE",)),),
            namespace_selector=_selector_for(Scope(self.own_namespace)),
            object_selector=Selector(Labels.parse({PROBE: PROBE_QUESTION})),
            failure_policy="Ignore",
        )
        return [main, for_probes]

    def main_webhook(self, ca_bundle: bytes) -> Webhook:
        return Webhook(
            name=DRY_RUN_WEBHOOK_NAME if self.dry_run else WEBHOOK_NAME,
            client_config=ClientConfig(self.address.service, self.address.url, ca_bundle),
            rules=(_POD_RULE, _VPA_RULE),
            namespace_selector=_selector_for(self.scope),
            admission_review_versions=("v1",),
            side_effects="NoneOnDryRun",
            failure_policy="Fail" if self.fail_closed and not self.dry_run else "Ignore",
            # A later webhook may add a sidecar, and then the pod has to be fitted to its limits again.
            reinvocation_policy="IfNeeded",
            timeout_seconds=self.timeout_seconds,
        )

    def own_webhooks(self, configuration: Configuration | None) -> list[Webhook]:
        """Those that send reviews to us. A configuration of the same name may be another install's."""
        webhooks = configuration.webhooks if configuration else ()
        return [webhook for webhook in webhooks if webhook.client_config.host == self.address.host]

    def rivals(self, configurations: Iterable[Configuration], own_name: str) -> list[str]:
        """The configurations through which another autoscaler also sizes pods in our namespaces."""
        return sorted(
            configuration.metadata.name
            for configuration in configurations
            if any(
                sizes_pods(webhook, self.scope)
                for webhook in configuration.webhooks
                if configuration.metadata.name != own_name or webhook not in self.own_webhooks(configuration)
            )
        )


def parse_labels(text: str) -> dict[str, str]:
    """Reads `key:value,key:value`, in quotes or not. Raises ValueError."""
    labels = {}
    for entry in filter(str.strip, text.strip('"').split(",")):
        match = _LABEL.fullmatch(entry.strip())
        if match is None:
            raise ValueError(f"{entry!r} is not key:value")
        labels[match[1]] = match[2]
    return labels


def _selector_for(scope: Scope) -> Selector:
    if scope.only:
        return Selector(match_expressions=(Requirement(_NAMESPACE_LABEL, "In", (scope.only,)),))
    if scope.ignored:
        ignored = tuple(sorted(scope.ignored))
        return Selector(match_expressions=(Requirement(_NAMESPACE_LABEL, "NotIn", ignored),))
    return Selector()


def sizes_pods(webhook: Webhook, scope: Scope) -> bool:
    """Policy engines also see both kinds, so only a webhook for exactly these two counts."""
    resources = {resource for rule in webhook.rules for resource in rule.resources}
    is_autoscaler = webhook.name == WEBHOOK_NAME or resources == {"pods", "verticalpodautoscalers"}
    changes_pods = "pods" in resources and webhook.name != DRY_RUN_WEBHOOK_NAME
    return is_autoscaler and changes_pods and _overlaps(webhook.namespace_selector, scope)


def _overlaps(selector: Selector, scope: Scope) -> bool:
    """Judged by namespace names alone; any other label may match."""
    requirements = [r for r in selector.match_expressions if r.key == _NAMESPACE_LABEL]
    if name := selector.match_labels.get(_NAMESPACE_LABEL):
        requirements.append(Requirement(_NAMESPACE_LABEL, "In", (name,)))
    named = [scope.only] if scope.only else [v for r in requirements if r.operator == "In" for v in r.values]
    return not named or any(
        namespace in scope and all(r.matches({_NAMESPACE_LABEL: namespace}) for r in requirements)
        for namespace in named
    )
