"""Cuts the bytes of a stream into frames of one event each. The proxy passes the frames on exactly as they came."""

import re
import struct
import zlib
from typing import Any, Protocol

import orjson

from backscroll import jsonio

AWS_EVENTS = "application/vnd.amazon.eventstream"
END = object()  # The event of a frame that only says that the stream is over.
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class Framing(Protocol):
    """One way of delimiting events."""

    def frame_size(self, buffer: bytearray, searched: int) -> int:
        """The size of the buffer's first frame, or 0 if it is not whole yet. None ended in the `searched` bytes."""

    def event(self, frame: bytes) -> Any:
        """A frame's event as JSON, or `END`, or None if the frame holds no event."""

    def frame(self, event: Any) -> bytes:
        """The frame for an event, or for `END` if this framing has one."""


class ServerSentEvents:
    """The `text/event-stream` framing."""

    def frame_size(self, buffer: bytearray, searched: int) -> int:
        end = _EVENT_END.search(buffer, max(0, searched - 3))
        return end.end() if end else 0

    def event(self, frame: bytes) -> Any:
        # llama.cpp has also sent its errors in a field of their own.
        fields = [line.partition(b":") for line in frame.splitlines() if line.startswith((b"data:", b"error:"))]
        if not fields:
            return None
        data = b"\n".join(value for _, _, value in fields).strip()
        if fields[0][0] == b"error":
            return {"error": data.decode(errors="replace")}
        return END if data == b"[DONE]" else parsed(data) or {}

    def frame(self, event: Any) -> bytes:
        if event is END:
            return b"data: [DONE]\n\n"
        kind = event.get("type")
        name = f"event: {kind}\n" if isinstance(kind, str) and kind.isprintable() else ""
        return name.encode() + b"data: " + jsonio.dumps(jsonio.encodable(event)).lstrip() + b"\n\n"


class EventStream:
    """AWS's binary framing: two lengths and their checksum, then the headers, the payload and a checksum of it all."""

    def frame_size(self, buffer: bytearray, searched: int) -> int:
        size = int.from_bytes(buffer[:4]) if len(buffer) >= 4 else 0
        return size if size <= len(buffer) else 0

    def event(self, frame: bytes) -> Any:
        """The event as boto3 gives it: its payload, under the name of its type."""
        end = 12 + int.from_bytes(frame[4:8])
        # A header's name is followed by the type of its value, which is 7 for text, and by two bytes of length.
        found = re.search(rb":(?:event|exception)-type\x07(..)", frame[12:end], re.DOTALL)
        if found is None:
            return None
        name = frame[12 + found.end() :][: int.from_bytes(found[1])]
        return {name.decode(errors="replace"): parsed(frame[end:-4]) or {}}

    def frame(self, event: Any) -> bytes:
        ((name, payload),) = event.items()
        kind = "exception" if name.endswith("Exception") else "event"
        values = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
        headers = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for key, value in values.items()
        )
        body = jsonio.dumps(payload)
        lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
        return frame + struct.pack(">I", zlib.crc32(frame))


class Events:
    """Reads the events of a stream from its decoded chunks."""

    def __init__(self, framing: Framing) -> None:
        self.framing, self._buffer = framing, bytearray()
        self.has_end = False  # Whether the stream marked its end, so that a client expects that mark.

    def read(self, chunk: bytes) -> list[Any]:
        searched, events = len(self._buffer), []
        self._buffer += chunk
        while size := self.framing.frame_size(self._buffer, searched):
            event, searched = self.framing.event(bytes(self._buffer[:size])), 0
            del self._buffer[:size]
            self.has_end |= event is END
            events += [event] if isinstance(event, dict) and event else []
        return events


def parsed(data: bytes | bytearray) -> Any:
    """The JSON in some bytes, or None."""
    try:
        return orjson.loads(data)
    except ValueError:
        return None
