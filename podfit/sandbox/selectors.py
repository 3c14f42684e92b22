"""Label selectors in the text form that list requests carry."""

import re
from collections.abc import Callable, Mapping

Labels = Mapping[str, str]

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")
_KEY = r"(?P<key>[\w./-]+)"
_EXISTS = re.compile(rf"(?P<negated>!)?\s*{_KEY}")
_EQUALS = re.compile(rf"{_KEY}\s*(?:(?P<negated>!)|=)?=\s*(?P<values>[\w.-]*)")
_IN = re.compile(rf"{_KEY}\s+(?P<negated>not)?in\s*\((?P<values>[\w.,\s-]*)\)")


def parse_selector(text: str) -> Callable[[Labels], bool]:
    """Raises ValueError for text that is not a selector."""
    tests = [_requirement(part.strip()) for part in _COMMA_OUTSIDE_BRACKETS.split(text) if part.strip()]
    return lambda labels: all(test(labels) for test in tests)


def _requirement(text: str) -> Callable[[Labels], bool]:
    match = _EXISTS.fullmatch(text) or _EQUALS.fullmatch(text) or _IN.fullmatch(text)
    if match is None:
        raise ValueError(f"cannot parse label requirement {text!r}")
    key, negated = match["key"], bool(match["negated"])
    if match.re is _EXISTS:
        return lambda labels: (key in labels) != negated
    values = {value.strip() for value in match["values"].split(",")}
    return lambda labels: (labels.get(key) in values) != negated
