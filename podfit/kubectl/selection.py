"""Which VPAs a command is about: by namespace, labels and names."""

from podfit.kubectl.output import text
from podfit.kubectl.session import Session
from vpa_core.api.vpa import Vpa
from vpa_core.failure import Fatal
from vpa_core.kube import kinds
from vpa_core.kube.errors import ApiError
from vpa_core.kube.informer import Informer, advice_for
from vpa_core.kube.store import Store

_SHORT_KINDS = {
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sts": "statefulset",
    "vpa": "verticalpodautoscaler",
}


class Selection:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._store = Store[Vpa]()
        params = {"labelSelector": session.options.selector}
        self.informer = Informer(
            session.client, kinds.VPA, Vpa, self._store, namespace=session.namespace, params=params
        )

    @classmethod
    async def read(cls, session: Session) -> "Selection":
        """Fails if one of the names matches nothing."""
        selection = cls(session)
        try:
            await selection.informer.list()
        except ApiError as error:
            if error.status in (401, 403, 404):
                raise Fatal(advice_for(kinds.VPA, error)) from error
            raise
        for name in session.options.names:
            if not any(is_named(vpa, name) for vpa in selection._store):
                raise Fatal(selection._why_missing(name))
        return selection

    @property
    def is_whole(self) -> bool:
        """It has every VPA of its namespaces."""
        return not (self._session.options.names or self._session.options.selector)

    def vpas(self) -> list[Vpa]:
        names = self._session.options.names
        chosen = (vpa for vpa in self._store if not names or any(is_named(vpa, name) for name in names))
        return sorted(chosen, key=lambda vpa: vpa.key)

    def problems(self) -> list[str]:
        if self._session.options.names:
            return []
        return [f"VPA {key} is unreadable: {why}" for key, why in sorted(self._store.unreadable.items())]

    def _why_missing(self, name: str) -> str:
        for key, why in self._store.unreadable.items():
            if key.name == name:
                return f"VPA {key} is unreadable, so podfit leaves its pods alone: {why}"
        others, hint = sorted(vpa.metadata.name for vpa in self._store), ""
        if target := next((vpa.target for vpa in self._store if vpa.target.name == name), None):
            hint = f"; for the workload, write {text(target.kind).plain.lower()}/{name}"
        elif 0 < len(others) <= 10:
            hint = f"; there {'is' if len(others) == 1 else 'are'} {', '.join(others)}"
        return f"no VPA matches {name!r} in {self._session.place}{hint}"


def is_named(vpa: Vpa, written: str) -> bool:
    """`web`, `vpa/web`, or a target in any of kubectl's spellings: `deploy/web`, `deployments.apps/web`."""
    kind, _, name = written.rpartition("/")
    kind = kind.partition(".")[0].lower() or "vpa"
    kind = _SHORT_KINDS.get(kind, kind)
    candidates = ((kinds.VPA.name, vpa.metadata.name), (vpa.target.kind, vpa.target.name))
    return any(name == own_name and kind in (own.lower(), f"{own.lower()}s") for own, own_name in candidates)
