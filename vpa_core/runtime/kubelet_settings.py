"""The flags for reading kubelets."""

import ssl
from typing import Self

from pydantic import field_validator, model_validator

from vpa_core.runtime.flags import flag
from vpa_core.runtime.settings import CommonSettings


class KubeletSettings(CommonSettings):
    read_kubelets: bool = flag(
        True, "Read live usage from the kubelets. If false, use the metrics API alone.", ours=True
    )
    kubelet_certificate_authority: str = flag(
        "", "File with the CAs that sign the kubelets' certificates. By default the cluster's CA.", ours=True
    )
    kubelet_insecure_tls: bool = flag(
        False, "Do not verify the kubelets' certificates. An impostor could then get the token.", ours=True
    )

    @field_validator("kubelet_certificate_authority")
    @classmethod
    def _check_authority(cls, path: str) -> str:
        if path:
            try:
                ssl.create_default_context(cafile=path)
            except OSError as error:
                raise ValueError(f"cannot read certificates from {path}: {error}") from error
        return path

    @model_validator(mode="after")
    def _check_verification(self) -> Self:
        if self.kubelet_certificate_authority and self.kubelet_insecure_tls:
            raise ValueError("--kubelet-certificate-authority and --kubelet-insecure-tls exclude each other")
        return self
