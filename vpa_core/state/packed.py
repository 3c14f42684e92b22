"""JSON that is compressed once it is long, so that thousands of entries fit into an object."""

import base64
import zlib
from typing import Final, TypeVar

from vpa_core.api.codec import Malformed, decode, encode

T = TypeVar("T")

LONGEST_PLAIN: Final = 2048
_MOST_UNPACKED: Final = 8 * 2**20


def pack(value: object) -> str:
    plain = encode(value)
    return (plain if len(plain) <= LONGEST_PLAIN else base64.b64encode(zlib.compress(plain, 4))).decode()


def unpack(text: str, model: type[T]) -> T | None:
    """Anyone may have edited the text, so what does not decode counts as absent."""
    try:
        if text.startswith("{"):
            return decode(text, model)
        return decode(zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED), model)
    except (Malformed, ValueError, zlib.error):
        return None
