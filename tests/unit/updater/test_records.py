"""These texts are what released versions have written. Every later release has to read them."""

import pytest

from tests.support.plans import outcomes, plan, pod, vpa
from vpa_core.state.overrides import format_overrides, read_overrides
from vpa_core.state.records import (
    failed_resize,
    first_ready,
    format_record,
    last_eviction,
    last_resize,
    unreadable_records,
)

SIZES = (
    '{"containers":{"app":{"requests":{"cpu":"50m"},"limits":{"memory":"1Gi"}}},"pod":{"limits":{"cpu":"2"}}}'
)
RESIZE = f'{{"at":1767614000,"before":{SIZES},"watched":true,"restartsAtRescue":{{"app":3}}}}'
FAILURE = '{"at":1767614000,"reason":"InPlaceUpdateInfeasible","message":"too large","requests":{"cpu":"9"}}'
EVICTION = (
    f'{{"at":1767614000,"pod":"u","sizes":{SIZES},"newest":1767610000,'
    '"peers":["ab"],"strikes":2,"sameSizeHelps":true,"isConfirmed":true,'
    f'"goneAt":1767614030,"unsized":{SIZES}}}'
)
HOLDS = (
    '[{"container":"app","bound":"ceiling","requests":{"cpu":"1"},"target":{"cpu":"9"},'
    '"since":1767614000,"nodes":"1f","isRefused":true}]'
)


def test_stored_records_open_whole():
    the_pod = pod(
        annotations={
            "podfit/last-resize": RESIZE,
            "podfit/failed-resize": FAILURE,
            "podfit/first-ready": "17",
        }
    )
    the_vpa = vpa(annotations={"podfit/last-eviction": EVICTION, "podfit/holds": HOLDS})
    assert format_record(last_resize(the_pod)) == RESIZE
    assert format_record(failed_resize(the_pod)) == FAILURE
    assert first_ready(the_pod) == 17
    assert format_record(last_eviction(the_vpa)) == EVICTION
    assert format_overrides(read_overrides(the_vpa)) == HOLDS


def test_a_record_that_does_not_decode_is_named_and_stops_nothing():
    the_pod = pod(annotations={"podfit/last-resize": "{", "podfit/failed-resize": '{"at":"noon"}'})
    assert unreadable_records(the_pod.metadata) == ["podfit/last-resize", "podfit/failed-resize"]
    assert outcomes(plan(vpa(annotations={"podfit/holds": "[1]"}), the_pod, pod("b")))["a"] == "Resize"


def test_a_time_too_large_to_compute_with_stops_nothing():
    absurd = pod(annotations={"podfit/last-resize": RESIZE.replace("1767614000", "9" * 400)})
    assert unreadable_records(absurd.metadata) == ["podfit/last-resize"]
    assert outcomes(plan(vpa(), absurd, pod("b")))["a"] == "Resize"


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        ("podfit/last-eviction", EVICTION.replace("1767614000", "1099511627776")),
        ("podfit/last-eviction", EVICTION.replace("1767610000", "9" * 19)),
        ("podfit/last-eviction", EVICTION.replace('"50m"', '"-50m"')),
        ("podfit/last-resize", RESIZE.replace('"1Gi"', '"-7"')),
        ("podfit/last-resize", RESIZE.replace('"app":3', '"app":-3')),
        ("podfit/failed-resize", FAILURE.replace('"9"', '"-9"')),
        ("podfit/manual-resize", '{"at":1,"containers":{"app":{"requests":{"cpu":"-1"}}}}'),
        ("podfit/holds", HOLDS.replace('"cpu":"1"', '"cpu":"-7"')),
        ("podfit/holds", HOLDS.replace('"cpu":"1"', '"gpu":"1"')),
        ("podfit/holds", HOLDS.replace('"since"', '"until":1099511627776,"since"')),
    ],
    ids=range(10),
)
def test_a_record_with_a_value_out_of_range_is_unreadable(annotation, text):
    assert unreadable_records(pod(annotations={annotation: text}).metadata) == [annotation]
