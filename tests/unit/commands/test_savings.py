"""What `status` counts as saved, and how it sums and sorts that."""

import pytest
from msgspec.structs import replace

from podfit.status import table
from podfit.status.sorting import sorted_status
from podfit.survey.sizes import Goals
from tests.support.sizing import OPTIONS, around, born, box, pod, running, target, vpa
from tests.unit.commands.fleet import ACCOUNTS, NOW, PRICES, fleet_status
from vpa_core.api.levels import Level, Reach
from vpa_core.api.meta import Annotations
from vpa_core.sizing.savings import saved
from vpa_core.state.savings import format_accounts, read_accounts


def words(lines):
    return [" ".join(line.plain.split()) for line in lines]


@pytest.mark.parametrize(
    ("sized", "millicores"),
    [
        pytest.param(born(pod(box("1")), vpa(target("300m"))), 700, id="shrunk"),
        pytest.param(born(pod(box("1")), vpa(target("3"))), -2000, id="grown"),
        pytest.param(born(pod(box(None)), vpa(target("300m"))), -300, id="had no request"),
        pytest.param(born(pod(box("1")), vpa(target("500m"), boost=3)), -500, id="boosted"),
        pytest.param(running(pod(box("1"))), 0, id="never sized"),
        pytest.param(running(born(pod(box("1")), vpa(target("300m"))), on=""), 0, id="on no node"),
        pytest.param(
            born(pod(box("1"), resources={"requests": {"cpu": "2"}}), vpa(target("300m"))),
            0,
            id="inside a pod-level request",
        ),
    ],
)
def test_saved_is_the_submitted_request_less_the_present_one(sized, millicores):
    assert saved(sized, sized.spec.containers[0], "cpu") == millicores


@pytest.mark.parametrize("key", ["podfit/paused", "podfit/shrinks-paused"])
def test_a_saving_that_a_pause_puts_off_is_still_possible(key):
    paused = replace(vpa(target("300m")), inherited=(Level(Reach.CLUSTER, "", Annotations({key: "true"})),))
    goals = Goals(paused, [running(pod(box("1")))], around(), OPTIONS, NOW)
    assert goals.sizes("app", "cpu").target == 300


def test_growth_counts_against_savings_and_learning_workloads_are_not_priced():
    assert words(table.lines_by_namespace(fleet_status())) == [
        "NAMESPACE VPAS LEARNING CPU-SAVED CPU-POSSIBLE MEM-SAVED MEM-POSSIBLE COST-SAVED COST-POSSIBLE "
        "CORE-HOURS GIB-HOURS KILLS RESCUES UNDONE",
        "bank 1 0 -0.50 0.00 0.00Gi 0.00Gi -36.50 0.00 -1.00 0.00 1 2 0",
        "shop 2 1 -3.00 0.50 0.00Gi 0.00Gi 73.00 109.50 5.00 100.00 0 0 1",
        "zoo 1 0 2.00 0.00 0.00Gi 0.00Gi 146.00 0.00 - - - - -",
        "",
        "REQUESTS SAVED NOW SAVED IN 2h STILL POSSIBLE",
        "cpu -1.50 cores 4.00 core-hours 0.50 cores (1.50 cores to free, 1.00 cores lacking)",
        "memory 0.00 GiB 100.00 GiB-hours 0.00 GiB",
        "cost a month 182.50 1.80 in all 109.50",
        "Harm since 2027-01-15 06:00 UTC: 1 OOM kill, 2 rescues, 1 undone shrink.",
        "Costs leave out 1 workload still learning.",
    ]


@pytest.mark.parametrize(
    ("order", "vpas", "namespaces"),
    [
        ("cpu-saved", "done half-way grown new", "zoo bank shop"),
        ("cost-saved", "done half-way new grown", "zoo shop bank"),
        ("cpu-possible", "half-way grown done new", "shop bank zoo"),
        ("harm", "grown half-way new done", "bank shop zoo"),
    ],
)
def test_the_largest_comes_first(order, vpas, namespaces):
    status = sorted_status(fleet_status(), order, PRICES)
    assert [row.vpa for row in status.items] == vpas.split()
    assert [rollup.namespace for rollup in status.namespaces] == namespaces.split()


def test_a_damaged_account_costs_only_itself():
    assert read_accounts(format_accounts(ACCOUNTS) | {"zoo": '{"since": "x"}'}) == ACCOUNTS
