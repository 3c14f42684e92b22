from tests.support.plans import outcomes, plan, pod, vpa
from updater.controller.reconciler import pods_to_measure


def test_pods_that_use_too_much_to_shrink_do_not_starve_the_one_that_can():
    pods = [pod(f"p{index:02}", cpu="200m/200m", memory="1Gi/1Gi") for index in range(30)]
    working_sets = {}
    while asked := pods_to_measure(found := plan(vpa(), *pods, working_sets=working_sets), len(working_sets)):
        for name in (each.metadata.name for each in asked):
            working_sets[name] = {"app": 2**20 if name == "p29" else 2**30}
    assert outcomes(found)["p29"] == "Resize"
