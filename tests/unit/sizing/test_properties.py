"""What must hold for any pod, policy and namespace."""

from fractions import Fraction

from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import sizing as build
from tests.support.sizing import OPTIONS, applied, running
from tests.support.sizing_strategies import DEPTH, worlds
from vpa_core.api.codec import convert
from vpa_core.api.pod import Pod
from vpa_core.api.quantity import MAX_AMOUNT, RESOURCES, Amounts, format_amount, parse_amount, parse_quantity
from vpa_core.api.vpa import Recommendation, Vpa
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal, with_defaults
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.sizing.layout import STEP, layout_of
from vpa_core.sizing.options import SizingOptions
from vpa_core.sizing.platform import restarted_containers
from vpa_core.sizing.running_pod import size_running_pod
from vpa_core.sizing.unboost import boosted_containers, unboost

examples = settings(max_examples=80 * DEPTH)
versions = st.sampled_from([(1, 34), (1, 36), (1, 33)])
NO_BOOST = SizingOptions(boost=False)


class World:
    def __init__(self, drawn, version):
        self.drawn, self.version = drawn, version
        self.limit_ranges = [build.limit_range(**item) for item in drawn["limits"]]
        self.pod = with_defaults(convert(drawn["pod"], Pod), self.limit_ranges)
        assume(not limit_range_refusal(self.pod, self.limit_ranges))
        self.vpa = convert(drawn["vpa"], Vpa)
        later = replace(self.vpa.status, recommendation=convert(drawn["later"], Recommendation))
        self.later_vpa = replace(self.vpa, status=later)

    def around(self, *pods):
        quotas = [
            build.quota(used=build.used_by(pods, spec["hard"]), **spec) for spec in self.drawn["quotas"]
        ]
        things = (*self.limit_ranges, *quotas, *pods)
        return build.around(*things, replicas=self.drawn["replicas"], server_version=self.version)

    def born(self, options=OPTIONS):
        return running(applied(noted(size_new_pod(self.pod, self.vpa, self.around(), options))))

    def resized(self, pod, **how):
        return noted(size_running_pod(pod, self.later_vpa, self.around(pod), OPTIONS, **how))


def noted(sizing):
    note(f"{build.shapes(sizing.pod)} {sizing.pod.spec.resources} {sizing.adjustments}")
    return sizing


def assert_requests_within_limits(pod):
    for resource in RESOURCES:
        for request, limit in layout_of(pod, resource).values():
            assert limit is None or (request or 0) <= limit


@given(
    st.sampled_from(RESOURCES),
    st.integers(-MAX_AMOUNT, MAX_AMOUNT) | st.integers(0, 99).map(lambda n: n << 20),
)
def test_an_amount_survives_being_written_and_read(resource, amount):
    assert parse_amount(resource, format_amount(resource, amount)) == amount


@given(st.decimals(0, 4000, places=3), st.sampled_from(["", "m", "k", "M", "Ki", "Mi", "Gi", "e3"]))
def test_memory_is_read_to_the_thousandth_that_the_server_keeps(number, suffix):
    text = f"{number}{suffix}"
    amounts = Amounts.parse({"memory": text})
    assert 0 <= amounts.exact("memory") - parse_quantity(text) < Fraction(1, 1000)
    assert 0 <= amounts["memory"] - parse_quantity(text) < 1


@examples
@given(worlds(), versions)
def test_a_new_pod_is_valid_and_sizing_it_again_changes_nothing(drawn, version):
    world = World(drawn, version)
    first = size_new_pod(world.pod, world.vpa, world.around(), OPTIONS)
    assert_requests_within_limits(first.pod)
    assert not limit_range_refusal(first.pod, world.limit_ranges)
    second = size_new_pod(applied(first), world.vpa, world.around(), OPTIONS)
    assert (second.pod.spec, second.annotations) == (first.pod.spec, first.annotations)


@examples
@given(worlds(), versions)
def test_the_updater_foresees_the_size_that_the_webhook_gives(drawn, version):
    world = World(drawn, version)
    pod = world.born()
    foreseen = size_replacement(pod, world.later_vpa, world.around(pod), OPTIONS).pod
    given_size = size_new_pod(world.pod, world.later_vpa, world.around(), NO_BOOST).pod
    assert foreseen.spec == running(given_size).spec


@examples
@given(worlds(), versions, st.sampled_from([None, {}, {"app": 120 * build.MIB}]), st.booleans())
def test_a_resize_keeps_the_class_and_a_second_changes_nothing(drawn, version, working_set, may_restart):
    world = World(drawn, version)
    pod = world.born(NO_BOOST)
    first = applied(world.resized(pod, working_set=working_set, may_restart=may_restart))
    assert_requests_within_limits(first)
    assert qos_class(first) == qos_class(pod)
    assert may_restart or not restarted_containers(pod, first)
    for name, (_, limit) in layout_of(pod, "memory").items():
        if limit and working_set is not None:
            least = min(limit, 140 * build.MIB) if name in working_set or not name else limit
            assert layout_of(first, "memory")[name].limit >= least

    # A quota counts a shrink only once it is done, so what it frees takes a second resize.
    settled = running(first)
    if drawn["quotas"]:
        settled = running(applied(world.resized(settled, working_set=working_set, may_restart=may_restart)))
    assert world.resized(settled, working_set=working_set, may_restart=may_restart).pod.spec == settled.spec


@examples
@given(worlds(boost=True), versions)
def test_boost_then_unboost_gives_what_no_boost_would_have(drawn, version):
    world = World(drawn, version)
    boosted, plain = world.born(), world.born(NO_BOOST)
    assert qos_class(boosted) == qos_class(plain)
    for name, size in layout_of(plain, "cpu").items():
        assert (layout_of(boosted, "cpu")[name].request or 0) >= (size.request or 0)
    ended = unboost(boosted, boosted_containers(boosted), world.vpa, world.around(boosted), OPTIONS)
    assert noted(ended).obstacle is None
    assert ended.pod.spec == plain.spec
    assert not restarted_containers(boosted, ended.pod)


@examples
@given(worlds(), versions, st.booleans())
def test_a_quota_never_turns_growth_into_a_shrink(drawn, version, was_oom_killed):
    free = World(drawn | {"limits": [], "quotas": []}, version)
    pod = free.born(NO_BOOST)
    if was_oom_killed:
        pod = running(applied(free.resized(pod, oom_killed=["app", "worker"])))
    wanted = free.resized(pod).pod
    trimmed = World(drawn | {"limits": []}, version).resized(pod)
    for resource in RESOURCES:
        for container in pod.long_running:
            before, goal, after = (
                layout_of(view, resource)[container.name].request or 0 for view in (pod, wanted, trimmed.pod)
            )
            assert after >= min(before, goal) - STEP[resource] * ("QoSClassKept" in build.reasons(trimmed))
