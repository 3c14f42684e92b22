"""A real Prometheus, and the queries that our dashboard and alerts would send it."""

import json
import re

import aiohttp
import yaml

from hack import REPOSITORY
from hack.chart import CHART
from hack.tools import tool
from podfit.sandbox.processes import free_port
from tests.support.waiting import eventually

MONITORING = REPOSITORY / "deploy/monitoring"
GRAFANA_VARIABLES = {
    "$job": "podfit",
    "$namespace": ".*",
    "$vpa": ".*",
    "$__range": "1h",
    "$__rate_interval": "1h",
}


def alert_rules():
    return yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


def dashboard_queries():
    """By panel and legend. A variable's query becomes the series that it takes its choices from."""
    dashboard = json.loads((CHART / "files/dashboard.json").read_text())
    queries = {
        f"{panel['title']}: {target['legendFormat']}": target["expr"]
        for panel in dashboard["panels"]
        for target in panel.get("targets", ())
    }
    for variable in dashboard["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries[f"variable {variable['name']}"] = f"count by ({match[2]}) ({match[1]})"
    return {name: re.sub(r"\$\w+", lambda m: GRAFANA_VARIABLES[m[0]], q) for name, q in queries.items()}


def selectors_in(query):
    return re.findall(r"\w+\{.*?\}", query)


class Prometheus:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    @classmethod
    async def start(cls, processes, configuration):
        port = free_port()
        (processes.directory / "prometheus.yml").write_text(json.dumps(configuration))
        processes.start("prometheus", [await tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}"])
        prometheus = cls(port)
        await eventually(prometheus._is_ready)
        return prometheus

    @classmethod
    async def scraping_chart(cls, processes, kubeconfig):
        """Runs the configuration that we ship, but reaches pods through the API server, as any host can."""
        port = free_port()
        processes.start(
            "proxy", [await tool("kubectl"), "proxy", "--kubeconfig", kubeconfig, f"--port={port}"]
        )
        await eventually(lambda: "Starting to serve" in processes.log_tail("proxy"))
        configuration = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
        configuration["global"] = {"scrape_interval": "3s", "evaluation_interval": "3s"}
        configuration["rule_files"] = [str(MONITORING / name) for name in configuration["rule_files"]]
        (job,) = configuration["scrape_configs"]
        job["kubernetes_sd_configs"][0]["api_server"] = f"http://127.0.0.1:{port}"
        job["relabel_configs"] += [
            {"source_labels": ["__address__"], "target_label": "instance"},
            {
                "source_labels": ["__meta_kubernetes_namespace", "pod", "__address__"],
                "regex": "(.*);(.*);.*:(.*)",
                "target_label": "__metrics_path__",
                "replacement": "/api/v1/namespaces/$1/pods/$2:$3/proxy/metrics",
            },
            {"target_label": "__address__", "replacement": f"127.0.0.1:{port}"},
        ]
        return await cls.start(processes, configuration)

    async def _is_ready(self):
        try:
            async with aiohttp.request("GET", f"{self.url}/-/ready") as answer:
                return answer.ok
        except aiohttp.ClientConnectionError:
            return False

    async def api(self, path, **parameters):
        async with aiohttp.request("GET", f"{self.url}/api/v1/{path}", params=parameters) as answer:
            body = await answer.json()
        assert body["status"] == "success", (parameters, body)
        return body["data"]

    async def query(self, expression):
        """(labels, value) of each series whose value is a number."""
        result = (await self.api("query", query=expression))["result"]
        return [
            (series["metric"], float(series["value"][1])) for series in result if series["value"][1] != "NaN"
        ]
