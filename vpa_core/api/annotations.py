"""Names of the annotations on pods and VPAs that the components share."""

from typing import Final

BOOST_PREFIX: Final = "vpaCpuStartupBoost/"
OBSERVED_CONTAINERS: Final = "vpaObservedContainers"
UPDATES: Final = "vpaUpdates"
IN_PLACE_UPDATED: Final = "vpaInPlaceUpdated"
TRIMS: Final = "podfit/trims"
"""What the webhook trimmed from a new pod, if anything: a JSON list of `reason` and `message`."""

# The updater creates a VPA with the question in a dry run; the answer proves that the webhook is reached.
PROBE: Final = "podfit/probe"
PROBE_QUESTION: Final = "ask"
PROBE_ANSWER: Final = "answered"
