"""The flags that components share."""

import logging
import os
import re
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from vpa_core.api.meta import Key
from vpa_core.api.scope import Scope
from vpa_core.runtime.flags import Interval, Millicores, flag, inert
from vpa_core.runtime.names import DRY_RUN_SUFFIX
from vpa_core.sizing.options import SizingOptions

_STDERR_ONLY = "Logs always go to standard error, in the form that --log-format sets."


class Gate(StrEnum):
    CPU_STARTUP_BOOST = "CPUStartupBoost"
    IN_PLACE = "InPlace"
    PER_VPA_CONFIG = "PerVPAConfig"
    NATIVE_SIDECAR = "NativeSidecar"


def parse_gates(text: str) -> frozenset[Gate]:
    """The gates that are on. All are by default; all count as alpha."""
    switches = {}
    for entry in filter(None, (part.strip() for part in text.split(","))):
        name, _, value = (side.strip() for side in entry.partition("="))
        if name not in (*Gate, "AllAlpha", "AllBeta"):
            raise ValueError(f"unknown feature gate {name!r}; the gates are {', '.join(Gate)}")
        if value.lower() not in ("true", "false", "t", "f", "1", "0"):
            raise ValueError(f"write {name}=true or {name}=false")
        switches[name] = value.lower() in ("true", "t", "1")
    return frozenset(gate for gate in Gate if switches.get(gate, switches.get("AllAlpha", True)))


def own_namespace() -> str:
    return os.environ.get("NAMESPACE") or "kube-system"


class CommonSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PODFIT_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    kubeconfig: str = flag(
        "", "Credentials file. Else $KUBECONFIG, the pod's service account, ~/.kube/config."
    )
    kube_api_qps: float = flag(50.0, "Requests a second to the API server; 0 or less for no limit.")
    kube_api_burst: float = flag(100.0, "Requests that may go at once before that limit applies.")
    vpa_object_namespace: str = flag("", "Work in this namespace only.")
    ignored_vpa_object_namespaces: str = flag("", "Namespaces to leave alone, separated by commas.")
    shard_count: int = flag(
        1, "Split namespaces among this many shards, by a hash of the name.", ours=True, ge=1
    )
    shard_index: int = flag(0, "Which shard this is, from 0. Each has a Lease of its own.", ours=True, ge=0)
    address: str = flag(":8942", "Where to serve /metrics, /health-check and /ready.")
    feature_gates: str = flag(
        "", f"Name=true|false, separated by commas. All are on by default: {', '.join(Gate)}."
    )
    dry_run: bool = flag(False, "Decide, log and count, but change no pod, status or checkpoint.", ours=True)
    log_format: Literal["text", "json"] = flag("text", "text or json.", ours=True)
    v: int = flag(4, "Verbosity: 0 logs warnings and errors, 1 to 4 also each decision, 5 everything.")

    profiling: bool = inert(False, "There is no pprof in Python; attach a sampling profiler such as py-spy.")
    stderrthreshold: str = inert("info", _STDERR_ONLY)
    logtostderr: bool = inert(True, _STDERR_ONLY)
    legacy_stderr_threshold_behavior: bool = inert(True, _STDERR_ONLY)
    alsologtostderr: bool = inert(False, _STDERR_ONLY)
    alsologtostderrthreshold: str = inert("", _STDERR_ONLY)
    add_dir_header: bool = inert(False, _STDERR_ONLY)
    one_output: bool = inert(False, _STDERR_ONLY)
    skip_headers: bool = inert(False, _STDERR_ONLY)
    skip_log_headers: bool = inert(False, _STDERR_ONLY)
    log_file_max_size: int = inert(1800, _STDERR_ONLY)
    log_backtrace_at: str = inert("", _STDERR_ONLY)
    log_dir: str = inert("", _STDERR_ONLY)
    log_file: str = inert("", _STDERR_ONLY)
    vmodule: str = inert("", "--v sets the verbosity of every module.")

    @model_validator(mode="before")
    @classmethod
    def _ignore_service_links(cls, values: dict[str, Any]) -> dict[str, Any]:
        """For a Service named podfit-webhook, Kubernetes sets PODFIT_WEBHOOK_PORT=tcp://... in every pod."""
        return {k: v for k, v in values.items() if not (k.endswith("port") and str(v).startswith("tcp://"))}

    @field_validator("feature_gates")
    @classmethod
    def _check_gates(cls, text: str) -> str:
        parse_gates(text)
        return text

    @field_validator(
        "vpa_object_namespace",
        "ignored_vpa_object_namespaces",
        "leader_elect_resource_namespace",
        check_fields=False,
    )
    @classmethod
    def _check_namespaces(cls, text: str, info: ValidationInfo) -> str:
        is_list = info.field_name == "ignored_vpa_object_namespaces"
        for name in filter(None, map(str.strip, text.split(",")) if is_list else [text]):
            if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise ValueError(f"{name!r} is not the name of one namespace")
        return text

    @field_validator("address")
    @classmethod
    def _check_address(cls, text: str) -> str:
        _, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 2**16):
            raise ValueError(f"{text!r} is not an address such as :8942 or 127.0.0.1:8942")
        return text

    @model_validator(mode="after")
    def _check_scope(self) -> Self:
        if self.vpa_object_namespace and self.ignored_vpa_object_namespaces:
            raise ValueError("--vpa-object-namespace and --ignored-vpa-object-namespaces exclude each other")
        if self.shard_index >= self.shard_count:
            raise ValueError("--shard-index must be below --shard-count")
        return self

    @cached_property
    def gates(self) -> frozenset[Gate]:
        return parse_gates(self.feature_gates)

    @cached_property
    def scope(self) -> Scope:
        ignored = frozenset(name.strip() for name in self.ignored_vpa_object_namespaces.split(",")) - {""}
        return Scope(self.vpa_object_namespace, ignored, self.shard_index, self.shard_count)

    @property
    def log_level(self) -> int:
        return logging.WARNING if self.v <= 0 else logging.INFO if self.v <= 4 else logging.DEBUG

    def own_name(self, name: str) -> str:
        """A dry run takes Lease and webhook names of its own, so that it can stand beside a real install."""
        return name + DRY_RUN_SUFFIX if self.dry_run else name


class ElectedSettings(CommonSettings):
    """For the recommender and the updater."""

    leader_elect: bool = flag(False, "Work only while holding a Lease, and exit on losing it.")
    leader_elect_lease_duration: Interval = flag(15.0, "How long a standby waits before it takes over.")
    leader_elect_renew_deadline: Interval = flag(10.0, "How long the leader works on without a renewal.")
    leader_elect_retry_period: Interval = flag(2.0, "Time between attempts to take or renew the Lease.")
    leader_elect_resource_lock: Literal["leases"] = flag("leases", "The kind of lock; there is only leases.")
    leader_elect_resource_name: str = flag(
        "",
        "Name of the Lease: by default vpa-recommender-lease or vpa-updater. "
        "`podfit run` appends -recommender and -updater to a name given here.",
    )
    leader_elect_resource_namespace: str = flag("kube-system", "Namespace of the Lease.")

    @model_validator(mode="after")
    def _check_lease_timing(self) -> Self:
        retry_period, renew_deadline = self.leader_elect_retry_period, self.leader_elect_renew_deadline
        if not retry_period < renew_deadline < self.leader_elect_lease_duration:
            raise ValueError("leader election needs retry-period < renew-deadline < lease-duration")
        return self

    @property
    def shard_suffix(self) -> str:
        return f"-shard-{self.shard_index}" if self.shard_count > 1 else ""

    def lease_key(self, name: str) -> Key:
        return Key(self.leader_elect_resource_namespace, self.own_name(name + self.shard_suffix))


class GrowthSettings(CommonSettings):
    """For the recommender and the updater. Give both the same value."""

    oom_max_daily_growth: float = flag(
        4.0,
        "The factor by which memory may grow in the 24 hours from an OOM kill or a rescue.",
        ours=True,
        ge=1,
    )


class SizingSettings(CommonSettings):
    """For the webhook and the updater. Give both the same values, so that they agree on a pod's size."""

    max_allowed_cpu_boost: Millicores = flag(0, "The most CPU that a boosted container may request.")
    cap_to_node_size: bool = flag(
        False, "Never size a pod beyond the largest node it can run on, net of DaemonSets.", ours=True
    )

    def sizing_options(self) -> SizingOptions:
        return SizingOptions(
            boost=Gate.CPU_STARTUP_BOOST in self.gates,
            native_sidecars=Gate.NATIVE_SIDECAR in self.gates,
            max_cpu_boost=self.max_allowed_cpu_boost,
            cap_to_nodes=self.cap_to_node_size,
        )
