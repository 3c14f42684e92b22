"""The updater's source of time. It is passed in, and only `component.py` reads the system's."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns the Unix time."""
