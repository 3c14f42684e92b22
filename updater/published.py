"""What the running updater tells `podfit explain` about its settings."""

from updater.plan.policy import Policy
from vpa_core.api.meta import Key
from vpa_core.runtime.published import PublishedSettings

NAME = "podfit-updater-settings"


class Published(PublishedSettings, frozen=True):
    policy: Policy = Policy()
    webhook_lease: Key | None = None
    """None if the updater does not look at the webhook."""
    webhook_lease_timeout: float = 60.0
