from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vpa_core.api.duration import format_duration, parse_duration, parse_prometheus_duration
from vpa_core.policy.windows import next_opening, parse_windows


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("1m0s", 60), ("500ms", 0.5), ("1.5h", 5400), (".5s", 0.5), ("-2m", -120)],
)
def test_go_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "s", "1d", "1 h", "1H", "--1s", "1h-5m", "1e3s", "1s ", "1,5s"])
def test_what_go_refuses(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


def test_prometheus_durations():
    assert parse_prometheus_duration("1w1d") == 8 * 86400


@given(st.integers(0, 10**8))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


def at(text):
    return datetime.fromisoformat(f"2026-{text}Z").timestamp()


# 2 March is a Monday. Berlin's clocks go forward on 29 March and back on 25 October, both at 01:00 UTC.
@pytest.mark.parametrize(
    ("windows", "now", "opening"),
    [
        ("", "03-02T12:00", "03-02T12:00"),
        ("09:00-17:00", "03-02T09:00", "03-02T09:00"),
        ("09:00-17:00", "03-02T17:00", "03-03T09:00"),
        ("Mon 09:00-10:00", "03-02T10:00", "03-09T09:00"),
        ("Mon-Fri 22:00-06:00", "03-07T05:59", "03-07T05:59"),
        ("Mon-Fri 22:00-06:00", "03-02T05:00", "03-02T22:00"),
        ("Fri-Mon 00:00-24:00", "03-03T00:00", "03-06T00:00"),
        ("saturday, SUN 0:00 - 24:00; Wed 12:00-13:00;", "03-02T00:00", "03-04T12:00"),
        ("Tue 08:00-09:00 Asia/Tokyo", "03-02T12:00", "03-02T23:00"),
        ("22:00-06:00 Europe/Berlin", "03-28T12:00", "03-28T21:00"),
        ("22:00-06:00 Europe/Berlin", "03-29T03:59", "03-29T03:59"),
        ("22:00-06:00 Europe/Berlin", "03-29T04:00", "03-29T20:00"),
        ("22:00-06:00 Europe/Berlin", "10-25T04:59", "10-25T04:59"),
        ("22:00-06:00 Europe/Berlin", "10-25T05:00", "10-25T21:00"),
        ("02:00-03:00 Europe/Berlin", "03-29T01:00", "03-30T00:00"),  # that hour does not exist
        ("02:00-03:00 Europe/Berlin", "10-25T01:30", "10-25T01:30"),  # that hour comes twice
    ],
)
def test_the_next_opening(windows, now, opening):
    assert next_opening(parse_windows(windows), at(now)) == at(opening)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Mon", "not a window"),
        ("09:60-10:00", "not a window"),
        ("10:00-10:00", "two different times"),
        ("10:00-25:00", "two different times"),
        ("Mo 09:00-10:00", "'Mo' is not a day"),
        ("09:00-10:00 Berlin", "not a time zone"),
        ("09:00-10:00 Europe", "not a time zone"),
        ("09:00-10:00 ../x", "not a time zone"),
        ("09:00-10:00;" * 100, "at most 1000"),
    ],
)
def test_a_bad_window_is_explained(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_windows(text)
