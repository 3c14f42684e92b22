import pytest

from recommender.controller.throttling import cpu_needed
from recommender.sources.usage import Sample
from tests.support import plans
from vpa_core.state.rescues import Rescue


@pytest.mark.parametrize(
    ("size", "used", "throttled_until", "needed"),
    [
        ("100m/200m", 100, 0, 100),
        ("100m/200m", 200, 0, 250),
        ("100m/200m", 100, 1001, 125),
        ("100m/200m", 100, 999, 100),
        ("100m/200m", 900, 0, 900),
        ("200m", 200, 1001, 200),
    ],
)
def test_use_under_throttling_counts_as_more(size, used, throttled_until, needed):
    rescue = Rescue("app", "cpu", "CPUStarved", 0, 200, 100, 200, 0, throttled_until=throttled_until)
    assert cpu_needed(plans.pod(cpu=size), Sample("app", 1000, 60, used, None), [rescue]) == needed
