"""A pod's sizes, as the records store them."""

from msgspec.structs import replace

from vpa_core.api.meta import View
from vpa_core.api.pod import Container, Pod, Resources
from vpa_core.api.quantity import RESOURCES, check_not_negative


class Sizes(View, frozen=True):
    """All of a pod that a resize can change."""

    containers: dict[str, Resources]
    pod: Resources | None = None

    @classmethod
    def of(cls, pod: Pod) -> "Sizes":
        containers = {container.name: container.resources for container in pod.long_running}
        return cls(containers, pod.spec.resources)

    def check(self) -> None:
        for size in (*self.containers.values(), self.pod or Resources()):
            check_not_negative(size.requests, size.limits)

    def applied_to(self, pod: Pod) -> Pod:
        def resized(containers: tuple[Container, ...]) -> tuple[Container, ...]:
            return tuple(replace(c, resources=self.containers.get(c.name, c.resources)) for c in containers)

        containers, init_containers = resized(pod.spec.containers), resized(pod.spec.init_containers)
        spec = replace(pod.spec, containers=containers, init_containers=init_containers, resources=self.pod)
        return replace(pod, spec=spec)

    def requests(self) -> dict[str, dict[str, int]]:
        return {
            name: {resource: size.requests[resource] for resource in RESOURCES if resource in size.requests}
            for name, size in self.containers.items()
        }
