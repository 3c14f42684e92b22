"""Gathers from the caches what an estimator needs to know about a VPA."""

from dataclasses import dataclass

from msgspec.structs import replace

from recommender.controller.registry import VpaState
from recommender.estimators.protocol import Workload
from recommender.policy import Defaults
from vpa_core.api.vpa import Vpa
from vpa_core.cluster.caches import Cluster
from vpa_core.policy.resolve import EffectivePolicy, resolve


@dataclass(kw_only=True)
class WorkloadReader:
    cluster: Cluster
    defaults: Defaults
    default_policy: EffectivePolicy

    def read(self, vpa: Vpa, state: VpaState) -> Workload:
        """Also brings `state.containers` up to date."""
        pods = self.cluster.pods.pods_of(vpa)
        state.update_containers(vpa, pods, sidecars=self.defaults.sidecars)
        return Workload(
            vpa=replace(vpa, status=state.unsent_status) if state.unsent_status else vpa,
            policy=resolve(vpa, self.default_policy),
            pods=pods,
            hpas=self.cluster.hpas_of(vpa),
            server_version=self.cluster.server_version,
            histories=state.histories,
            rules=self.defaults.rules(vpa, state.containers),
        )
