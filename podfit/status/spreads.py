"""The lines of the status about pods that are sized apart, or could be."""

from podfit.kubectl.output import amount
from podfit.status.figures import Status
from vpa_core.api.quantity import CPU, MEMORY, RESOURCES
from vpa_core.policy.fields import POD_SCOPE, SCOPE

_SAID = {CPU: "CPU", MEMORY: "memory"}


def lines(status: Status, *, with_namespaces: bool) -> list[str]:
    found = []
    for row in (row for row in status.items if row.state != "overridden"):
        name = f"{f'{row.namespace}/' if with_namespaces else ''}{row.vpa}/{row.container}"
        gains = []
        for resource in RESOURCES:
            sizes = row.sizes(resource)
            if sizes.spread:
                found.append(f"{name} has {_SAID[resource]} targets of {sizes.spread.describe(resource)}.")
            if sizes.gain_by_pod:
                gains.append(f"{amount(resource, sizes.gain_by_pod)} of {_SAID[resource]}")
        if gains:
            advice = f"{SCOPE.annotation}: {POD_SCOPE} could free about {' and '.join(gains)}"
            found.append(f"The replicas of {name} differ. At their present use, {advice}.")
    return found
