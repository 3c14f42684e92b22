"""Text from outside must not steer the terminal."""

import re

# Control characters, line separators, and the marks that change the direction of text.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    return _STEERING.sub(" ", text)
