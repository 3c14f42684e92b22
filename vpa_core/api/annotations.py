"""Upstream's pod annotations and the webhook probe. What podfit itself stores is in `vpa_core.state`."""

from typing import Final

BOOST_PREFIX: Final = "vpaCpuStartupBoost/"
OBSERVED_CONTAINERS: Final = "vpaObservedContainers"
UPDATES: Final = "vpaUpdates"
IN_PLACE_UPDATED: Final = "vpaInPlaceUpdated"

# The updater creates a VPA with the question in a dry run; the answer proves that the webhook is reached.
PROBE: Final = "podfit/probe"
PROBE_QUESTION: Final = "ask"
PROBE_ANSWER: Final = "answered"
