"""What a check finds."""

from typing import Literal, NamedTuple


class Result(NamedTuple):
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str
    advice: str = ""


def ok(message: str) -> Result:
    return Result("ok", message)


def warning(message: str, advice: str) -> Result:
    return Result("warning", message, advice)


def failed(message: str, advice: str) -> Result:
    return Result("failed", message, advice)


def skipped(message: str, advice: str = "") -> Result:
    return Result("skipped", message, advice)
