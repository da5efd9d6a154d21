"""The built-in embedder: a small open model in ONNX format, run on the CPU."""

import functools
import importlib.util
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from backscroll.errors import SettingsError
from backscroll.forks import after_fork

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2 (Apache 2.0), converted to ONNX.
_WEIGHTS, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_MOST_USUAL = 0.95
_MOST_TOKENS = 256  # A tokenizer may cut a text sooner.


@functools.cache
def local_model(source: str | os.PathLike[str]) -> "LocalModel":
    """The model that `embedder=` names with "local" or with a folder. It is loaded once, when it is first used."""
    folder = None if source == "local" else Path(source).expanduser().resolve()
    if folder and not (_weights_in(folder) and (folder / _TOKENIZER).is_file()):
        raise SettingsError(
            f'embedder: expected "local", or a folder with model.onnx and {_TOKENIZER}, but got {os.fspath(source)!r}'
        )
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise SettingsError("embedder: a local model needs the `local` extra; install backscroll[local]")
    return LocalModel(folder)


class LocalModel:
    def __init__(self, folder: Path | None) -> None:
        self.name = folder.name if folder else _REPOSITORY
        self.was_awaited = False  # Whether a search has waited for it to load.
        self._folder = folder
        self._loaded: tuple[Any, Any] | None = None
        self._unlock()
        after_fork(self, LocalModel._unlock)

    def _unlock(self) -> None:
        self._lock = threading.Lock()

    def __call__(self, texts: list[str]) -> list[Any]:
        """One text at a time, since padding a batch to its longest text costs more than batching saves."""
        import numpy

        with self._lock:
            session, tokenizer = self._loaded = self._loaded or self._load()
        vectors = []
        for text in texts:
            encoded = tokenizer.encode(text)
            ids = numpy.array([encoded.ids[: min(sum(encoded.attention_mask), _MOST_TOKENS)]], numpy.int64)
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
            vectors.append(states[0].mean(axis=0))
        return vectors

    def likeness(self, word: str, others: Sequence[str]) -> list[float]:
        """How close in meaning a word is to each of others, from 0 for a usual pair to 1."""
        import numpy

        cosines = numpy.array([self._direction(each) for each in others]) @ self._direction(word)
        usual = min(float(numpy.median(cosines)), _MOST_USUAL)
        return list(((cosines - usual) / (1 - usual)).clip(0).tolist())

    @functools.lru_cache(10_000)  # noqa: B019  A model lasts as long as its process.
    def _direction(self, word: str) -> Any:
        (vector,) = self([word])
        return vector / (vector @ vector) ** 0.5

    def _load(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        folder = self._folder
        tokenizer: Any = Tokenizer.from_file(str(folder / _TOKENIZER if folder else _downloaded(_TOKENIZER)))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From tokenizers 1.0 on.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The agent needs the other cores, and a pool would not survive a fork.
        weights = _weights_in(folder) if folder else _downloaded(_WEIGHTS)
        return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"]), tokenizer


def _weights_in(folder: Path) -> Path | None:
    return next((path for path in (folder / "model.onnx", folder / _WEIGHTS) if path.is_file()), None)


def _downloaded(name: str) -> str:
    """Once the file is in the hub's cache, the network is not asked again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(_REPOSITORY, name)
    return cached if isinstance(cached, str) else str(hf_hub_download(_REPOSITORY, name))
