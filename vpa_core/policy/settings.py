"""Reads the levels' annotations: the narrowest valid value of each setting wins."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from vpa_core.api.levels import SETTING_PREFIX, Level
from vpa_core.api.vpa import Vpa
from vpa_core.policy.fields import FIELDS


class Setting(NamedTuple):
    value: Any
    level: Level


class Settings(NamedTuple):
    chosen: Mapping[str, Setting]
    """By annotation."""
    problems: Mapping[str, str]
    """By annotation, why a value that would have won cannot be read."""


class Mistake(NamedTuple):
    holder: str
    annotation: str
    why: str

    def __str__(self) -> str:
        return f"Ignoring {self.annotation} on {self.holder}: {self.why}"


_NO_SETTINGS = Settings({}, {})
# Comparing names is slow, and anyone who may edit an object can give it thousands.
_MOST_COMPARED = 50
_LONGEST_COMPARED = 2 * max(map(len, FIELDS))


def settings_of(vpa: Vpa) -> Settings:
    wider = _inherited(vpa.inherited) if vpa.inherited else _NO_SETTINGS
    return wider if FIELDS.keys().isdisjoint(vpa.metadata.annotations) else _over(wider, vpa.levels[-1])


def mistakes_in(vpa: Vpa) -> list[Mistake]:
    """At any of its levels, also where a narrower one hides them."""
    mistakes = []
    for level in vpa.levels:
        meant = misspellings(level.annotations)
        for annotation, text in level.annotations.items():
            if annotation in meant:
                why = f"there is no such setting; did you mean {meant[annotation]}?"
                mistakes.append(Mistake(level.holder, annotation, why))
            elif annotation in FIELDS and (why := _read(annotation, text)[1]):
                mistakes.append(Mistake(level.holder, annotation, why))
    return mistakes


def misspellings(annotations: Iterable[str]) -> dict[str, str]:
    """By annotation, the setting that was probably meant."""
    unknown = (
        name
        for name in annotations
        if name not in FIELDS and name.startswith(SETTING_PREFIX) and len(name) <= _LONGEST_COMPARED
    )
    return {name: meant for name in islice(unknown, _MOST_COMPARED) if (meant := _nearest_setting(name))}


@lru_cache(maxsize=4096)  # every new pod waits for this, and most VPAs share their wider levels
def _inherited(levels: tuple[Level, ...]) -> Settings:
    settings = _NO_SETTINGS
    for level in levels:
        settings = _over(settings, level)
    return settings


def _over(wider: Settings, level: Level) -> Settings:
    chosen, problems = dict(wider.chosen), dict(wider.problems)
    for annotation in FIELDS.keys() & level.annotations:
        value, problem = _read(annotation, level.annotations[annotation])
        if problem:
            problems[annotation] = problem
        else:
            chosen[annotation] = Setting(value, level)
            problems.pop(annotation, None)
    return Settings(chosen, problems)


@lru_cache(maxsize=512)
def _read(annotation: str, text: str) -> tuple[object, str]:
    try:
        return FIELDS[annotation].read(text), ""
    except ValueError as error:
        return None, str(error)


@lru_cache(maxsize=512)
def _nearest_setting(annotation: str) -> str:
    return next(iter(get_close_matches(annotation.lower(), FIELDS, 1, 0.85)), "")
