"""A real control plane on loopback with simulated nodes, for the demo, tests and benchmarks."""

from vpa_core.failure import Fatal

DEFAULT_VERSION = "1.34.3"


class SandboxError(Fatal):
    """The sandbox could not be set up. The message says what to do."""
