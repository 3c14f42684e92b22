"""The commands that run in a cluster. Each imports only its own component."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vpa_core.runtime.component import ComponentSpec
    from vpa_core.runtime.settings import CommonSettings

COMPONENTS = ("recommender", "updater", "admission")
SUMMARIES = {
    "recommender": "Turn usage into CPU and memory targets.",
    "updater": "Move running pods to their targets.",
    "admission": "Serve the webhook that sizes and boosts new pods.",
    "run": "Run all three components in one process.",
}


def components_of(command: str) -> tuple[str, ...]:
    return COMPONENTS if command == "run" else (command,)


def settings_class_of(command: str) -> "type[CommonSettings]":
    """`podfit run` takes the flags of all three, and the recommender's address."""
    classes = tuple(importlib.import_module(f"{name}.settings").Settings for name in components_of(command))
    return classes[0] if len(classes) == 1 else type("Settings", classes, {"__module__": __name__})


def specs_of(command: str) -> "list[ComponentSpec]":
    return [importlib.import_module(f"{name}.component").SPEC for name in components_of(command)]


def serve(command: str, arguments: Sequence[str]) -> int:
    import asyncio

    from vpa_core.failure import Fatal
    from vpa_core.runtime.flags import read_flags, unknown_variables

    settings = read_flags(settings_class_of(command), arguments)
    for variable, meant in unknown_variables(type(settings)).items():
        # The components may share an environment.
        if meant and variable in unknown_variables(settings_class_of("run")):
            raise Fatal(f"unknown variable {variable}; did you mean {meant}?")

    from vpa_core.runtime.process import run_until_signalled

    return asyncio.run(run_until_signalled(settings, specs_of(command)))
