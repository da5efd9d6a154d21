"""Compressed bodies. Requests are decoded to be fitted, and responses to be read on their way."""

import gzip
import io
import zlib
from collections.abc import Callable

import zstandard

from backscroll.proxy.errors import RefusedError, too_large

KNOWN = ("identity", "gzip", "deflate", "zstd")
DECODE_ERRORS = (zlib.error, zstandard.ZstdError, OSError, EOFError)
_GZIP_OR_ZLIB = 47
_PIECE = 2**20


def coding_of(header: str | None) -> str:
    return (header or "").strip().lower() or "identity"


def readable(accepted: str) -> str:
    """The part of an Accept-Encoding header that we can read too."""
    offers = [offer.strip() for offer in accepted.split(",") if coding_of(offer.partition(";")[0]) in KNOWN]
    return ", ".join(filter(None, offers)) or "identity"


def decoder(coding: str) -> Callable[[bytes], bytes]:
    """Decodes a response, a chunk at a time."""
    if coding == "zstd":
        return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    return bytes if coding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB).decompress


def decode(data: bytes, coding: str, limit: int) -> bytes:
    """It stops at the limit, since a small body can unpack to any size."""
    try:
        if coding == "deflate":
            data = zlib.decompressobj().decompress(data, limit + 1)
        elif coding != "identity":
            source, decoded = io.BytesIO(data), bytearray()
            zstd = zstandard.ZstdDecompressor().stream_reader
            reader = gzip.GzipFile(fileobj=source) if coding == "gzip" else zstd(source, read_across_frames=True)
            while len(decoded) <= limit and (piece := reader.read(_PIECE)):
                decoded += piece
            data = bytes(decoded)
    except DECODE_ERRORS as error:
        raise RefusedError(400, f"the body is not valid {coding}: {error}") from None
    if len(data) > limit:
        raise too_large(limit)
    return data


def encode(data: bytes, coding: str) -> bytes:
    if coding == "gzip":
        return gzip.compress(data, 1, mtime=0)
    if coding == "deflate":
        return zlib.compress(data, 1)
    return zstandard.compress(data) if coding == "zstd" else data
