"""JSON that round-trips exactly, lone surrogates and huge integers included."""

import base64
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from backscroll.errors import InvalidRequestError

Json = dict[str, Any]

MAX_DEPTH = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_SLOW = b" "  # Leading white space is still JSON. It marks text that orjson cannot read back exactly.
# Under these keys, the SDKs of Gemini and Bedrock take media and signatures as bytes.
_BINARY_KEYS = frozenset({"bytes", "data", "redactedContent", "thoughtSignature", "thought_signature"})


class Base64(str):
    """Bytes that a caller gave, as the text that stands for them in JSON."""


def dumps(value: Any, *, sort: bool = False) -> bytes:
    try:
        data = orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort else 0)
    except TypeError:
        text = json.dumps(value, ensure_ascii=False, sort_keys=sort, separators=(",", ":"))
        return _SLOW + text.encode("utf-8", "surrogatepass")
    # orjson's result keeps a buffer of at least 4 KB, which a history of many short items would pay for each of them.
    return memoryview(data).tobytes() if len(data) < 4_096 else data


def loads(data: bytes) -> Any:
    """Read what `dumps` wrote."""
    return json.loads(data.decode("utf-8", "surrogatepass")) if is_unusual(data) else orjson.loads(data)


def is_unusual(data: bytes) -> bool:
    """Whether the value that `dumps` wrote may hold lone surrogates."""
    return data.startswith(_SLOW)


def to_text(value: Any) -> str:
    return dumps(value).decode("utf-8", "surrogatepass").lstrip()


def parse(text: str) -> Any:
    """The object or array in someone else's text, or None."""
    if text[:200].lstrip()[:1] not in ("{", "["):
        return None
    try:
        value = _FINITE_JSON.decode(text)
        # Checking the depth means a walk in Python, which a text with few brackets does not need.
        return value if text.count("{") + text.count("[") <= MAX_DEPTH else plain(value, "text")
    except (ValueError, RecursionError):
        return None


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"JSON cannot express {number}")
    return value


_FINITE_JSON = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def plain(value: Any, where: str, depth: int = 0) -> Any:
    """A checked copy made of JSON types alone. Strings are shared, so a copy is cheap."""
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if depth > MAX_DEPTH:
        raise InvalidRequestError(f"{where} is nested more than {MAX_DEPTH} levels deep, or contains itself")
    if kind is dict or isinstance(value, Mapping):
        copy = {}
        for key, item in value.items():
            if type(key) is not str:
                key = _key(key, where)
            if type(item) is str:
                copy[key] = item
            elif key in _BINARY_KEYS and isinstance(item, bytes | Base64):
                copy[key] = item if isinstance(item, Base64) else Base64(base64.b64encode(item).decode())
            elif not is_omitted(item):
                copy[key] = plain(item, where, depth + 1)
        return copy
    if kind is list:
        return [plain(item, where, depth + 1) for item in value]
    return _plain_other(value, where, depth)


def _key(key: Any, where: str) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    raise InvalidRequestError(f"{where} has the key {key!r}, but JSON keys must be strings")


def _plain_other(value: Any, where: str, depth: int) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidRequestError(f"{where} holds {value}, which JSON cannot express")
        return float(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        private = getattr(value, "__api_exclude__", None)
        fields = value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private, warnings=False)
        return plain(fields, where, depth + 1)
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray | memoryview | set | frozenset | type):
        return [plain(item, where, depth + 1) for item in value]
    raise InvalidRequestError(f"{where} holds a {type(value).__name__}, which is not JSON")


def with_bytes(value: Any) -> Any:
    """The value with the bytes back that `plain` turned into text. Whatever holds none is the same object."""
    if isinstance(value, dict):
        changed = {key: new for key, item in value.items() if (new := with_bytes(item)) is not item}
        return value | changed if changed else value
    if isinstance(value, list):
        items = [with_bytes(item) for item in value]
        return items if any(new is not old for new, old in zip(items, value, strict=True)) else value
    return base64.b64decode(value) if isinstance(value, Base64) else value


def is_omitted(value: Any) -> bool:
    """The official SDKs fill arguments that were not given with these sentinels."""
    return type(value).__name__ in ("Omit", "NotGiven")


def encodable(value: Any) -> Any:
    """The value with lone surrogates replaced, since no HTTP client can send them."""
    if isinstance(value, str):
        try:
            value.encode()  # Far quicker than searching.
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", value)
        return value
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    return [encodable(item) for item in value] if isinstance(value, list) else value
