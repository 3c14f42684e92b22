"""Log lines and the metrics page."""

import asyncio
import json
import logging

import pytest
from prometheus_client import CollectorRegistry

from podfit.exit_status import exit_status_of
from podfit.kubectl.output import text
from vpa_core.failure import Fatal
from vpa_core.log import LineFormatter, get_logger
from vpa_core.runtime.metrics import Exposition, Tally, render, size_label

log = get_logger("vpa_core.test")
FORGED = 'a"\n2026-01-01T00:00:00.000Z ERROR forged\u2028'


def line(caplog, *, as_json):
    (record,) = caplog.records
    record.created = 86400.5
    return LineFormatter(as_json=as_json).format(record)


def test_a_text_line(caplog):
    log.warning("Two\nlines", pod="shop/web-1", count=2, why="two words", empty="")
    expected = '1970-01-02T00:00:00.500Z WARNING Two lines pod=shop/web-1 count=2 why="two words" empty=""'
    assert line(caplog, as_json=False) == expected


def test_a_json_line_whose_fields_cannot_replace_its_head(caplog):
    log.error("Hello", count=2, level="debug", why=FORGED)
    assert json.loads(line(caplog, as_json=True)) == {
        "time": "1970-01-02T00:00:00.500Z",
        "level": "error",
        "logger": "vpa_core.test",
        "message": "Hello",
        "count": 2,
        "why": FORGED,
    }


@pytest.mark.parametrize("as_json", [False, True])
def test_a_survived_bug_is_one_line_with_its_traceback(caplog, as_json):
    with log.surviving("Cannot", name=FORGED):
        raise KeyError("the cause")
    (only,) = line(caplog, as_json=as_json).splitlines()
    assert "KeyError: 'the cause'" in only
    assert caplog.records[0].levelno == logging.ERROR


def test_no_text_from_outside_steers_the_terminal(caplog, capsys):
    steering = "a\x1b[2J\u202eb\x9b"

    def fail():
        raise Fatal(steering)

    log.warning(steering)
    exit_status_of("status", fail)
    for shown in (line(caplog, as_json=False), capsys.readouterr().err, text(steering).plain):
        assert shown.rstrip().endswith("a [2J b")


def test_cancellation_is_not_survived():
    with pytest.raises(asyncio.CancelledError), log.surviving("Cannot"):
        raise asyncio.CancelledError


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.mark.parametrize("name", ["things_count", "things_total"])
def test_a_tally_keeps_its_exact_name(registry, name):
    Tally(name, "Things.", ["kind"], registry).inc(2, kind='a"b')
    expected = [f"# HELP {name} Things.", f"# TYPE {name} counter", f'{name}{{kind="a\\"b"}} 2.0']
    assert render(registry).decode().splitlines() == expected


def test_a_deleted_vpa_takes_only_its_own_series(registry):
    tally = Tally("x_total", "X.", ["vpa_name", "vpa_namespace"], registry)
    for namespace in ("a", "b"):
        tally.inc(vpa_name="web", vpa_namespace=namespace)
    tally.forget_vpa("a", "web")
    assert render(registry).splitlines()[2:] == [b'x_total{vpa_name="web",vpa_namespace="b"} 1.0']


async def test_each_prometheus_sees_a_new_series_rise_from_zero(registry):
    tally, exposition = Tally("x_total", "X.", [], registry), Exposition(registry)

    async def value(scraper):
        return float((await exposition.scrape(scraper)).split()[-1])

    await exposition.scrape("one")
    tally.inc(3)
    assert [await value(scraper) for scraper in (None, "one", "one", "two", "two")] == [3, 0, 3, 0, 3]


def test_size_label():
    assert [size_label(pods) for pods in (0, 1, 2, 3, 4, 2**30)] == ["0", "0", "1", "1", "2", "20"]
