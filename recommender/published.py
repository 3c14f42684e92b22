"""What the running recommender tells `podfit explain` about its settings."""

from recommender.policy import Defaults
from vpa_core.runtime.published import PublishedSettings

NAME = "podfit-recommender-settings"


class Published(PublishedSettings, frozen=True):
    recommender_name: str = "default"
    defaults: Defaults = Defaults()
    has_checkpoints: bool = True
