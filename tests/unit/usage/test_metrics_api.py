import pytest

from vpa_core.usage.metrics_api import read_amount


@pytest.mark.parametrize(
    ("resource", "quantity", "expected"),
    [
        ("cpu", "1000000n", 1),
        ("cpu", "1000001n", 2),
        ("cpu", "1500u", 2),
        ("cpu", 2, 2000),
        ("cpu", "0", 0),
        ("cpu", "-1000000n", None),
        ("memory", "3Ki", 3072),
        ("memory", "1.5Ki", 1536),
        ("memory", None, None),
    ],
)
def test_usage_is_rounded_up_and_missing_or_negative_values_are_skipped(resource, quantity, expected):
    assert read_amount(resource, quantity) == expected


def test_text_that_is_no_quantity_is_refused():
    with pytest.raises(ValueError, match="not a quantity"):
        read_amount("memory", "lotsKi")
