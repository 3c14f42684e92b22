"""Annotations and labels that several components read. What podfit stores is in `vpa_core.state`."""

from typing import Final

# Upstream's pod annotations.
BOOST_PREFIX: Final = "vpaCpuStartupBoost/"
OBSERVED_CONTAINERS: Final = "vpaObservedContainers"
UPDATES: Final = "vpaUpdates"
IN_PLACE_UPDATED: Final = "vpaInPlaceUpdated"

# The updater creates a VPA with the question in a dry run; the answer proves that the webhook is reached.
PROBE: Final = "podfit/probe"
PROBE_QUESTION: Final = "ask"
PROBE_ANSWER: Final = "answered"

# The labels of attach-by-label.
MODE_LABEL: Final = "podfit/mode"
"""On a namespace or a workload: an update mode, or `NO_VPA`."""
NO_VPA: Final = "none"
ATTACHED_LABEL: Final = "podfit/attached"
"""On a VPA that podfit keeps. Removing it hands the VPA over to its user."""
