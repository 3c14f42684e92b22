"""JSON to views and back."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from vpa_core.api.meta import NO_ANNOTATIONS, Annotations, Labels
from vpa_core.api.quantity import Amounts, Quantity
from vpa_core.api.runtimes import Signs, read_signs

T = TypeVar("T")

Malformed = msgspec.DecodeError
"""Raised for bytes that are not JSON, or not the expected shape. Its message names the field."""

_MAP_READERS: dict[type, Callable[[Any], object]] = {
    Amounts: Amounts.parse,
    Labels: Labels.parse,
    Annotations: lambda values: NO_ANNOTATIONS if values is None else Annotations.kept(values),
}


def read_custom(kind: type, value: Any) -> object:
    if kind is Signs:
        return read_signs(value)
    if kind is Quantity:
        return Quantity(value)
    if value is not None and not isinstance(value, dict):
        raise TypeError(f"Expected `object`, got `{type(value).__name__}`")
    return _MAP_READERS[kind](value)


def write_custom(value: object) -> object:
    match value:
        case Amounts():
            return value.as_written()
        case Quantity():
            return value.text
    raise NotImplementedError(f"cannot encode a {type(value).__name__}")


@cache
def _decoder(model: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model, dec_hook=read_custom)


def decode(data: bytes | bytearray | str | msgspec.Raw, model: type[T]) -> T:
    try:
        decoded: T = _decoder(model).decode(data)  # type: ignore[arg-type]
    except RecursionError:
        raise Malformed("JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise Malformed("JSON is not valid UTF-8") from None
    return decoded


def decode_or_none(text: str | None, model: type[T]) -> T | None:
    """For stored text, which anyone may have edited: what does not decode counts as absent."""
    try:
        return decode(text, model) if text else None
    except Malformed:
        return None


def convert(value: object, model: type[T]) -> T:
    """As `decode`, from dicts and lists."""
    return msgspec.convert(value, model, dec_hook=read_custom)


encode = msgspec.json.Encoder(enc_hook=write_custom).encode
