"""A real control plane on loopback with simulated nodes, for the demo, tests and benchmarks."""


class SandboxError(Exception):
    """The sandbox could not be set up. The message says what to do."""
