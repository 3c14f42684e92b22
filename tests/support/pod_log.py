"""Every state that a namespace's pods pass through, so that a test also sees what did not last."""

from collections import defaultdict

import msgspec

from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.kube import kinds


class PodLog:
    def __init__(self, ns):
        self._ns = ns
        self._states = defaultdict(lambda: defaultdict(list))

    async def follow(self):
        """Runs until it is cancelled. Start it before the first pod, to see each as it was admitted."""
        params = {"watch": "true", "timeoutSeconds": "10"}
        while True:
            async for line in self._ns.client.lines(kinds.POD.path(self._ns.name), params):
                event = msgspec.json.decode(line)
                assert event["type"] != "ERROR", event
                pod = convert(event["object"], Pod)
                params["resourceVersion"] = pod.metadata.resource_version
                if pod.is_live:
                    self._states[pod.metadata.labels["app"]][pod.metadata.uid].append(pod)

    def lives(self, app):
        """For each pod that the app has had, oldest first, its states until it was told to end."""
        return list(self._states[app].values())

    def deaths(self, app):
        """How its containers have ended, such as {"OOMKilled (137)"}."""
        statuses = (
            status for life in self.lives(app) for pod in life for status in pod.status.container_statuses
        )
        ends = (status.state.terminated or status.last_state.terminated for status in statuses)
        return {f"{end.reason} ({end.exit_code})" for end in ends if end}
