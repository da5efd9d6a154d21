"""What checkpoints are made of: immutable chunks, each named by its hash, which may refer to other chunks."""

import hashlib
import threading
from typing import NamedTuple

import zstandard

from backscroll.errors import StoreError

DIGEST_SIZE = 16

# Most of a short message is field names, which compression cannot shorten unless it has met them before.
# Stored data is unreadable without these exact bytes: never change them.
_VOCABULARY = (
    b"\xabtoken_usage\xb1completion_tokens\xadprompt_tokens\xb9completion_tokens_details\xb5prompt_tokens_details"
    b"\xbaaccepted_prediction_tokens\xacaudio_tokens\xb0reasoning_tokens\xbarejected_prediction_tokens"
    b"\xadcached_tokens\xaemodel_provider\xaamodel_name\xb2system_fingerprint\xacservice_tier\xadfinish_reason"
    b"\xa8logprobs\xa7refusal\xabstop_reason\xadstop_sequence\xbbcache_creation_input_tokens"
    b"\xb7cache_read_input_tokens\xacinput_tokens\xadoutput_tokens\xactotal_tokens\xb3input_token_details"
    b"\xaacache_read\xb4output_token_details\xbdlangchain_core.messages.human\xacHumanMessage"
    b"\xbclangchain_core.messages.tool\xabToolMessage\x89\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa4tool\xa4name"
    b"\xactool_call_id\xa8artifact\xc0\xa6status\xa7success\xb3model_validate_json"
    b"\xbalangchain_core.messages.ai\xa9AIMessage\x89\xa7content\xa0"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa2ai\xa4name\xc0\xa2id\xd9lc_run--"
    b"\xaatool_calls\x91\x84\xa4name\xa4args\xa4type\xa9tool_call"
    b"\xb2invalid_tool_calls\x90\xaeusage_metadata\xc0\xb3model_validate_json"
    b"\xae__pregel_tasks\xa5tools~__pregel_push, 0000000000, 0000000000~__pregel_pull, model"
    b"\xafbranch:to:model\xa4null\xa8messages\xa7msgpack"
)
_local = threading.local()


class Chunk(NamedTuple):
    """`refs` is the digests of other chunks, end to end. The store follows those, and never looks into `data`."""

    refs: bytes
    data: bytes

    def pack(self) -> bytes:
        return len(self.refs).to_bytes(4) + self.refs + self.data

    @classmethod
    def unpack(cls, packed: bytes) -> "Chunk":
        end = 4 + int.from_bytes(packed[:4])
        return cls(packed[4:end], packed[end:])

    def digest(self) -> bytes:
        return hashlib.sha256(self.pack()).digest()[:DIGEST_SIZE]


def split(refs: bytes) -> list[bytes]:
    return [refs[at : at + DIGEST_SIZE] for at in range(0, len(refs), DIGEST_SIZE)]


class Codec:
    """Stores bytes as their difference from `base`. Only one thread may use it at a time."""

    def __init__(self, base: bytes) -> None:
        known = zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
        self._compressor = zstandard.ZstdCompressor(level=3, dict_data=known, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor(dict_data=known)

    def compress(self, data: bytes) -> bytes:
        return self._compressor.compress(data)

    def decompress(self, data: bytes) -> bytes:
        try:
            return self._decompressor.decompress(data)
        except (zstandard.ZstdError, MemoryError) as error:
            raise StoreError(f"a stored checkpoint is damaged: {error}") from error


def common_codec() -> Codec:
    if not hasattr(_local, "codec"):
        _local.codec = Codec(_VOCABULARY)
    codec: Codec = _local.codec
    return codec
