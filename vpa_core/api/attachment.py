"""The labels of attach-by-label."""

from typing import Final

MODE_LABEL: Final = "podfit/mode"
"""On a namespace or a workload: an update mode, or `NO_VPA`."""
NO_VPA: Final = "none"
ATTACHED_LABEL: Final = "podfit/attached"
"""On a VPA that podfit keeps. Removing it hands the VPA over to its user."""
