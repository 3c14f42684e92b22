import pytest

from podfit.sandbox import objects
from recommender.controller.boosts import Boosts
from recommender.sources.usage import Sample
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod

BOOSTED = convert(objects.pod("web", metadata={"annotations": {"vpaCpuStartupBoost/app": "{}"}}), Pod)
PLAIN = convert(objects.pod("web"), Pod)


def sample(time, container="app"):
    return Sample(container, time, window=15, cpu=900, memory=1)


def test_only_the_boosted_container_is_left_out():
    assert Boosts().overlap(BOOSTED, sample(1000))
    assert not Boosts().overlap(BOOSTED, sample(1000, "sidecar"))


@pytest.mark.parametrize(("time", "is_left_out"), [(990, True), (1014, True), (1020, False)])
def test_samples_count_again_once_their_whole_window_is_after_the_boost(time, is_left_out):
    boosts = Boosts()
    boosts.record_update(BOOSTED, PLAIN, now=1000)
    boosts.forget_old(now=1060)
    assert boosts.overlap(PLAIN, sample(time)) == is_left_out
