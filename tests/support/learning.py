"""VPAs whose status the recommender's own code has worked out from steady use."""

import msgspec
from msgspec.structs import replace

from podfit.sandbox import objects
from recommender.controller import status
from recommender.estimators.hints import plan_hints, templates_of
from recommender.estimators.percentile import recommend
from recommender.history import checkpoint
from recommender.history.aggregate import History
from recommender.history.tuning import Tuning
from recommender.policy import Defaults
from tests.support.plans import NOW
from vpa_core.api.codec import convert
from vpa_core.api.vpa import Vpa
from vpa_core.policy.resolve import resolve
from vpa_core.state.hints import last_hints

MIB, DAY = 2**20, 86400


def history_of(days, cpu=1, memory=20 * MIB, end=NOW):
    """With no days, one sample. Otherwise one an hour, as they come back from a checkpoint of upstream's."""
    history, tuning = History(Tuning()), Tuning()
    for moment in range(int(end - days * DAY), int(end) + 1, 3600):
        history.add_cpu("gone", moment, cpu, minutes=60 if days else 1)
        history.add_memory("gone", moment, memory, tuning)
    if not days:
        return history
    history.keep_replicas(())
    return checkpoint.load(msgspec.json.encode(checkpoint.save(history, end)[0]), None, tuning)


def recommending(history, *pods, mode="InPlaceOrRecreate", vpa=None, now=NOW, **options):
    """The VPA once the recommender has seen these pods. Pass `vpa` to go on from an earlier status."""
    vpa = vpa or convert(objects.vpa("web", mode, **options), Vpa)
    histories, rules = {"app": history}, Defaults().rules(vpa, ["app"])
    targets = recommend(histories, rules)
    period = resolve(vpa).learning_period
    hints = plan_hints(targets, histories, rules, templates_of(pods), last_hints(vpa), period, now)
    written = status.plan_status(vpa, targets, status.hint_conditions(targets, hints), 0.1, now)
    return replace(vpa, status=written) if written else vpa
