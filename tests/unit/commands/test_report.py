"""The page of `status --html`, and the figures that it adds to the table's."""

import html
import re
from datetime import timedelta

import pytest
from msgspec.structs import replace

from podfit.status import plain_words, report, table
from podfit.status.figures import summarize
from podfit.status.pauses import pauses_of
from podfit.survey.pod_state import STATE_STYLES
from tests.support.plans import NOW, pod, vpa
from tests.unit.commands.assessments import hinted, planned
from tests.unit.commands.fleet import PRICES, fleet_status
from vpa_core.api.levels import Level, Reach
from vpa_core.api.meta import api_time
from vpa_core.state.hints import Hint

LEARNING = Hint(since=int(NOW - 3 * 3600), learning_until=int(NOW + 21 * 3600))


def read(status, prices):
    body = report.render(status, "shop", prices).partition("</style>")[2].replace("<wbr>", "")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_the_page_has_savings_and_harm_in_all_and_by_namespace():
    page = read(fleet_status(), PRICES)
    for words in (
        "Saved now 182.50 in costs a month -1.50 cores of CPU (growth) 0.00 GiB of memory",
        "So far, in 2 hours: 1.80 in costs, 4.00 core-hours and 100.00 GiB-hours.",
        "Still possible 109.50 in costs a month 0.50 cores of CPU",
        "Harm since 2027-01-15 1 out-of-memory kill 2 rescues 1 shrink undone",
        "leave out 1 workload still learning",
        "bank -36.50 -0.50 cores 0.00 GiB 0.00 0.00 cores 0.00 GiB 1 2 0 1 0",
        "zoo 146.00 2.00 cores 0.00 GiB 0.00 0.00 cores 0.00 GiB unknown unknown unknown 1 0",
    ):
        assert words in page


def test_a_page_with_no_workloads_and_no_prices():
    page = read(summarize([], {}, {}, [], NOW), {})
    assert "0 workloads" in page
    assert "osts" not in page


@pytest.mark.parametrize(
    ("hint", "policies", "later"),
    [
        pytest.param(LEARNING, [], 1500, id="learning"),
        pytest.param(Hint(raised_at=int(NOW)), [], 1500, id="learning again"),
        pytest.param(
            LEARNING, [{"containerName": "*", "minAllowed": {"cpu": "1"}}], 1000, id="other rules hold"
        ),
        pytest.param(Hint(), [], 0, id="learned"),
    ],
)
def test_what_learning_holds_back_is_shown_once_and_never_priced(hint, policies, later):
    assessment = planned(hinted(vpa("Off", cpu="500m", policies=policies), hint), pod(cpu="2"))
    status = summarize([assessment, assessment], {}, PRICES, [], NOW)
    assert status.after_learning == status.namespaces[0].after_learning == {"cpu": later, "memory": 0}
    assert (status.totals["monthlyCost"].freed == 0) == bool(later)
    printed = " ".join(line.plain for line in table.lines(status, with_namespaces=False))
    for shown in (printed, read(status, PRICES)):
        assert (f"Once learning ends, about {later / 1000:.2f} cores more" in shown) == bool(later)


def test_limits_and_the_length_of_history():
    assessment = planned(hinted(vpa(cpu="50m"), LEARNING), pod(cpu="250m/2", memory="100Mi/1536Mi"))
    page = read(summarize([assessment], {}, {}, [], NOW), {})
    assert "/web 3 hours (learning, 21 hours left) 2 2 1.5 GiB 1.5 GiB" in page


def test_a_pause_is_told_once_and_the_widest_first():
    sale = Level(
        Reach.NAMESPACE, "", {"podfit/paused": "2099-01-01T00:00:00Z", "podfit/pause-reason": "sale"}
    )
    brake = Level(Reach.CLUSTER, "", {"podfit/shrinks-paused": "true"})
    vpas = [
        vpa(annotations={"podfit/paused": "true"}),
        vpa(annotations={"podfit/paused": "2001-01-01T00:00:00Z"}),
        replace(vpa(), inherited=(sale,)),
        replace(vpa(), inherited=(brake, sale)),
    ]
    namespace = vpas[0].metadata.namespace
    assert list(map(plain_words.pause, pauses_of(vpas, NOW))) == [
        "The cluster has its shrinks paused with no end set.",
        f"Namespace {namespace} (2 workloads) is paused until 2099-01-01 00:00 UTC: sale",
        f"{namespace}/web is paused with no end set.",
    ]


def test_names_and_reasons_stay_text():
    markup = '"><script>x</script>'
    paused = vpa(annotations={"podfit/paused": "true", "podfit/pause-reason": markup})
    paused = replace(paused, metadata=replace(paused.metadata, name=markup, namespace=markup))
    status = summarize([planned(paused, pod())], {}, {}, [], NOW)
    assert "<script" not in report.render(status, "shop", {})
    assert f"{markup}/{markup} is paused with no end set: {markup}" in read(status, {})


def test_every_state_has_plain_words():
    assert plain_words.STATES.keys() == STATE_STYLES.keys()


def test_sizes_and_spans():
    cpu = [plain_words.size("cpu", amount) for amount in (None, 0, 5, 716, 10_000, 1_200_000)]
    assert cpu == ["none", "0", "0.005", "0.72", "10", "1,200"]
    now = api_time(NOW)
    spans = [plain_words.span(now, now + timedelta(seconds=seconds)) for seconds in (-5, 90, 7200, 700_000)]
    assert spans == ["under a minute", "1 minute", "2 hours", "8 days"]
