"""Reports the failures of a usage API."""

from recommender.upstream_metrics import UpstreamMetrics
from vpa_core.kube.errors import ApiError
from vpa_core.kube.failures import FailureLog
from vpa_core.log import get_logger

log = get_logger(__name__)


class Outage:
    """Counts an API's answers, and says once what to do when it fails."""

    def __init__(self, group: str, advice: str, metrics: UpstreamMetrics) -> None:
        self._group = group
        self._advice = advice
        self._metrics = metrics
        self._failures = FailureLog(log)

    def failed(self, error: ApiError) -> None:
        self._metrics.record_source_response(is_error=True)
        advice = f"Grant list on {self._group}." if error.status == 403 else self._advice
        self._failures.failed(f"Cannot read usage from {self._group}. {advice}", error, as_error=True)

    def succeeded(self) -> None:
        self._metrics.record_source_response(is_error=False)
        self._failures.succeeded(f"Reading usage from {self._group} again")
