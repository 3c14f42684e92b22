"""Names of the pod annotations that the webhook and the updater exchange."""

from typing import Final

BOOST_PREFIX: Final = "vpaCpuStartupBoost/"
OBSERVED_CONTAINERS: Final = "vpaObservedContainers"
UPDATES: Final = "vpaUpdates"
IN_PLACE_UPDATED: Final = "vpaInPlaceUpdated"
