import pytest

from recommender.sources.selectors import selector_text
from recommender.storage.past_pods import is_named_after, selects
from vpa_core.api.codec import convert
from vpa_core.api.meta import Ref
from vpa_core.api.selector import Selector

SELECTOR = convert(
    {
        "matchLabels": {"app.kubernetes.io/name": "web"},
        "matchExpressions": [
            {"key": "my-tier", "operator": "In", "values": ["a", "b"]},
            {"key": "canary", "operator": "DoesNotExist"},
        ],
    },
    Selector,
)


@pytest.mark.parametrize(
    ("kind", "own", "foreign"),
    [
        ("Deployment", "web-7d4b9c6f8d-x2x9z", "web-worker-x2x9z"),
        ("Deployment", "web-d59db4b57-5dsb4", "web-api-7d4b9c6f8d-x2x9z"),
        ("StatefulSet", "web-12", "web-cache-0"),
        ("DaemonSet", "web-x2x9z", "web-7d4b9c6f8d-x2x9z"),
        ("CronJob", "web-29453760-x2x9z", "web-backup-29453760-x2x9z"),
        ("Job", "web-3-x2x9z", "web-29453760-x2x9z"),
    ],
)
def test_past_pods_are_recognised_by_name(kind, own, foreign):
    assert is_named_after(own, Ref("", kind, "web"))
    assert not is_named_after(foreign, Ref("", kind, "web"))
    assert not is_named_after(own, Ref("", "SomeOperator", "web"))


@pytest.mark.parametrize("length", range(40, 64))
@pytest.mark.parametrize(
    ("kind", "middle", "index"),
    [
        ("Deployment", "-7d4b9c6f8d", "-"),
        ("DaemonSet", "", "-"),
        ("CronJob", "-29453760", "-"),
        ("CronJob", "-29453760", "-12-"),
        ("Job", "", "-12-"),
    ],
)
def test_long_names_are_cut_as_kubernetes_cuts_them(kind, middle, index, length):
    def pod_of(name):
        kept = "" if index == "-" else index
        prefix = name + middle + index
        return (prefix if len(prefix) <= 58 else prefix[: 58 - len(kept)] + kept) + "x2x9z"

    workload = Ref("", kind, ("payments-" * 8)[: length - 1] + "a")
    assert is_named_after(pod_of(workload.name), workload)
    assert not is_named_after(pod_of("x" + workload.name[1:]), workload)
    if length < 52:
        assert not is_named_after(pod_of(workload.name + "-api"), workload)


def test_selectors_match_the_keys_as_prometheus_rewrites_them():
    labels = {"app_kubernetes_io_name": "web", "my_tier": "b"}
    assert selects(SELECTOR, labels)
    assert not selects(SELECTOR, labels | {"canary": "true"})
    assert not selects(Selector(), labels)


def test_a_selector_as_a_query():
    assert selector_text(SELECTOR) == "app.kubernetes.io/name=web,my-tier in (a,b),!canary"
