"""What must hold for a pod with a size of its own, in any namespace."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.hints import hinted
from tests.support.sizing import applied, owned, running
from tests.support.sizing_strategies import DEPTH, worlds
from tests.unit.scope.test_sizing import MI, with_condition
from tests.unit.sizing.test_properties import NO_BOOST, World, assert_requests_within_limits
from vpa_core.sizing.create import size_new_pod, size_replacement
from vpa_core.sizing.fit.limit_ranges import limit_range_refusal
from vpa_core.sizing.fit.qos import qos_class
from vpa_core.state.hints import Hint
from vpa_core.state.pod_sizes import Column, PodSizes

NEEDS = st.tuples(*[st.sampled_from([0, 5, 40, 300, 3000])] * 2)


def with_needs(vpa, needs):
    columns = {"cpu": Column((needs[0],), 25), "memory": Column((needs[1] * MI,), 25 * MI)}
    names = (entry.container_name for entry in vpa.status.recommendation.container_recommendations)
    sizes = PodSizes(1, "pod", ("0",), dict.fromkeys(names, columns))
    return with_condition(hinted(vpa, Hint()), sizes.as_condition())


@settings(max_examples=60 * DEPTH)
@given(worlds(), NEEDS, NEEDS)
def test_it_is_valid_is_foreseen_and_comes_to_rest(drawn, needs, later_needs):
    world = World(drawn, (1, 34))
    world.pod = owned(replace(world.pod, metadata=replace(world.pod.metadata, name="web-0")), "StatefulSet")
    world.vpa, world.later_vpa = with_needs(world.vpa, needs), with_needs(world.later_vpa, later_needs)
    pod = world.born(NO_BOOST)
    assert_requests_within_limits(pod)
    assert not limit_range_refusal(pod, world.limit_ranges)

    foreseen = size_replacement(pod, world.later_vpa, world.around(pod), NO_BOOST).pod
    assert (
        foreseen.spec == running(size_new_pod(world.pod, world.later_vpa, world.around(), NO_BOOST).pod).spec
    )

    # A quota counts a shrink only once it is done, so what it frees takes a second resize.
    settled = running(applied(world.resized(running(applied(world.resized(pod))))))
    assert_requests_within_limits(settled)
    assert qos_class(settled) == qos_class(pod)
    assert world.resized(settled).pod.spec == settled.spec
