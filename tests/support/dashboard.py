"""The dashboard's queries, put to a real Prometheus that scrapes one component."""

from podfit.sandbox.processes import ProcessGroup
from tests.support.prometheus import Prometheus, dashboard_queries
from tests.support.waiting import eventually

_RESIZES = "Rescues, earned shrinks and boosts after a restart"
RESCUES = ("Rescues by VPA: {{vpa_namespace}}/{{vpa_name}} {{reason}}", f"{_RESIZES}: rescues")
LEAKS = "Leaks: time until the kill: {{vpa_namespace}}/{{vpa_name}}"
ENDED_RESCUES = f"{_RESIZES}: ended rescues"
EARNED_SHRINKS = f"{_RESIZES}: earned shrinks"
UNDONE_SHRINKS = f"{_RESIZES}: undone shrinks"
REBOOSTS = f"{_RESIZES}: reboosts"
HPA_RESIZES = "Beside HPAs: resizes"
HPA_WRITES = "Beside HPAs: writes"
OF_RARE_EVENTS = {
    *RESCUES,
    *(LEAKS, ENDED_RESCUES, EARNED_SHRINKS, UNDONE_SHRINKS, REBOOSTS, HPA_RESIZES, HPA_WRITES),
}
"""The integration test that causes an event checks its query. The chart's test checks all the others."""


async def assert_on_dashboard(component, *names):
    job = {
        "job_name": "podfit",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [component.address]}],
    }
    with ProcessGroup() as processes:
        prometheus = await Prometheus.start(processes, {"scrape_configs": [job]})

        async def all_have_data():
            for name in names:
                assert any(value > 0 for _, value in await prometheus.query(dashboard_queries()[name])), name
            return True

        await eventually(all_have_data)
