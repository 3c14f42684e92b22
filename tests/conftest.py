import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support import shared_sandbox  # noqa: E402

settings.register_profile(
    "podfit", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("podfit")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        shared_sandbox.reserve(config)
