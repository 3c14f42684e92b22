"""Compression for cached pods that no VPA covers."""

import zlib

import msgspec

from vpa_core.api.codec import read_custom, write_custom
from vpa_core.api.pod import Pod

_encode = msgspec.msgpack.Encoder(enc_hook=write_custom).encode
_decode = msgspec.msgpack.Decoder(Pod, dec_hook=read_custom).decode

# Raw deflate with 4 KiB of window. With the usual sizes, setting up takes longer than compressing a pod.
_WINDOW_BITS, _MEMORY_LEVEL = -12, 4


class Packer:
    """The pods of a cluster are much alike, so the first one serves as the dictionary for all."""

    def __init__(self) -> None:
        self._specimen = b""

    def pack(self, pod: Pod) -> bytes:
        encoded = _encode(pod)
        self._specimen = self._specimen or encoded
        compressor = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=_MEMORY_LEVEL, zdict=self._specimen)
        return compressor.compress(encoded) + compressor.flush()

    def unpack(self, packed: bytes) -> Pod:
        return _decode(zlib.decompressobj(_WINDOW_BITS, self._specimen).decompress(packed))
