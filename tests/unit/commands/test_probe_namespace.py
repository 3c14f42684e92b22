"""Where doctor sends its test pod."""

import pytest

from podfit.doctor.check import Deployment, Install
from podfit.doctor.webhook import probe_namespace
from podfit.sandbox import objects
from podfit.survey.installs import Installs
from vpa_core.api.codec import convert


@pytest.mark.parametrize(
    ("flag", "chosen"),
    [
        ("--v=4", "ops"),
        ("--vpa-object-namespace=shop", "shop"),
        ("--ignored-vpa-object-namespaces=ops", "podfit"),
        ("--ignored-vpa-object-namespaces=ops,podfit", "default"),
    ],
)
def test_the_test_pod_goes_where_the_webhook_works(flag, chosen):
    manifest = objects.deployment("podfit-admission", objects.container(args=["admission", flag]))
    manifest["metadata"]["namespace"] = "podfit"
    install = Install([convert(manifest, Deployment)], [], Installs([], [], True), None)
    assert probe_namespace("ops", install) == chosen
