"""Reads JSON files as people have them: with a BOM, in UTF-16, from standard input."""

import json
import sys
from pathlib import Path
from typing import Any

from backscroll.errors import InvalidRequestError

MAX_FILE_BYTES = 2**30


def read_text(path: Path) -> str:
    """The path "-" is standard input."""
    try:
        if str(path) != "-" and path.stat().st_size > MAX_FILE_BYTES:
            raise InvalidRequestError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        raw = sys.stdin.buffer.read(MAX_FILE_BYTES) if str(path) == "-" else path.read_bytes()
        return raw.decode(json.detect_encoding(raw), "surrogatepass")
    except OSError as error:
        raise InvalidRequestError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidRequestError(
            f"{path} is not UTF-8 or UTF-16 text (byte {error.start:,}); save it as UTF-8"
        ) from None


def read_json(path: Path) -> Any:
    text = read_text(path)
    if not text.strip():
        raise InvalidRequestError(f"{path} is empty")
    try:
        return json.loads(text)
    except RecursionError:
        raise InvalidRequestError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise InvalidRequestError(f"{path} is not valid JSON: {error}") from None
