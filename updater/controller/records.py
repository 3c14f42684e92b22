"""Writes the updater's records on a VPA: its overrides, its rescues and its last eviction."""

from collections.abc import Mapping

from updater.controller.expectations import Expectations
from vpa_core.api.vpa import Vpa
from vpa_core.kube import kinds
from vpa_core.kube.client import KubeClient
from vpa_core.kube.errors import ApiError
from vpa_core.log import get_logger
from vpa_core.state.overrides import OVERRIDES_ANNOTATION
from vpa_core.state.records import EVICTION_ANNOTATION
from vpa_core.state.rescues import RESCUES_ANNOTATION

log = get_logger(__name__)

Annotations = Mapping[str, str | None]
"""None removes one."""

_RETRIES = 4
_RECORDS = (OVERRIDES_ANNOTATION, EVICTION_ANNOTATION, RESCUES_ANNOTATION)


class RecordWriter:
    def __init__(self, client: KubeClient, expectations: Expectations) -> None:
        # A write that waited in line would often lose to the recommender's next one.
        self._client = client.urgent()
        self._expectations = expectations
        self._last_refusal = 0

    async def write(self, planned: Vpa, records: Annotations) -> Vpa:
        """Returns the VPA as written. Raises a conflict if its spec or records are no longer as `planned`."""
        try:
            written = await self._patch_unless_changed(planned, records)
        except ApiError as error:
            if error.is_transient or error.is_conflict or error.is_not_found:
                raise
            advice = " Grant patch on verticalpodautoscalers." if error.is_unauthorized else ""
            report = log.debug if error.status == self._last_refusal else log.warning
            self._last_refusal = error.status
            message = "Cannot annotate the VPA, so its overrides will not reach the webhook or outlive us."
            report(message + advice, vpa=planned.key, error=error)
            self._expectations.keep_unsaved(planned, records)
            return self._expectations.with_unsaved(planned)
        self._expectations.drop_unsaved(written, records)
        return self._expectations.with_unsaved(written)

    async def _patch_unless_changed(self, planned: Vpa, records: Annotations) -> Vpa:
        """A status write changes the version too, but is no reason to give up the plan."""
        present = planned
        for _ in range(_RETRIES):
            try:
                return await self._patch(present, records)
            except ApiError as error:
                if not error.is_conflict:
                    raise
                present = self._expectations.expect(await self._client.get(kinds.VPA.path(*planned.key), Vpa))
                if _basis(self._expectations.with_unsaved(present)) != _basis(planned):
                    raise
        return await self._patch(present, records)

    async def _patch(self, vpa: Vpa, records: Annotations) -> Vpa:
        patch = {"metadata": {"resourceVersion": vpa.metadata.resource_version, "annotations": records}}
        return self._expectations.expect(await self._client.patch(kinds.VPA.path(*vpa.key), patch, Vpa))


def _basis(vpa: Vpa) -> tuple[object, ...]:
    """What must not have changed between a plan and the writing of its records."""
    records = (vpa.metadata.annotations.get(key) for key in _RECORDS)
    return vpa.metadata.uid, vpa.spec, *records
