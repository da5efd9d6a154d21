"""The options that a Conversation, `wrap` and every adapter take."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict
from zoneinfo import ZoneInfo

from backscroll.core.credentials import mask_credentials
from backscroll.core.entries import Counter
from backscroll.core.policy import Policy
from backscroll.errors import SettingsError
from backscroll.log.names import check_owner
from backscroll.log.redaction import Redact
from backscroll.recall.files import Files, root_of
from backscroll.search.embedding import Embed, Embedder
from backscroll.settings.model import Settings, load_settings
from backscroll.summary.writer import Summarizer, Writer
from backscroll.telemetry.events import Listener
from backscroll.tokens.estimate import counter_from

if TYPE_CHECKING:
    import asyncio


class Options(TypedDict, total=False):
    """The keyword options that `Conversation` describes."""

    store: str | os.PathLike[str] | None
    window: int | None
    policy: str | Policy | None
    pins: Sequence[str] | None
    summarizer: Summarizer | Mapping[str, Any] | None
    on_event: Listener | None
    wire: str | None
    counter: Callable[[str], int] | str | None
    files: str | os.PathLike[str] | Files | None
    redact: Redact | Literal["secrets"] | None
    temporary: bool | None
    settings: str | os.PathLike[str] | None
    owner: str | Callable[[str], str | None] | None
    embedder: Embed | str | os.PathLike[str] | Mapping[str, Any] | None
    timezone: str | ZoneInfo | None
    share_with_subagents: bool | None


@dataclass(frozen=True)
class Config:
    """The options, checked and merged with the settings."""

    settings: Settings
    policy: Policy
    count: Counter
    writer: Writer | None
    files: Files | None
    redact: Redact | None
    listeners: list[Listener]
    owner: str | Callable[[str], str | None] | None = None
    embedder: Embedder | None = None

    @property
    def timezone(self) -> ZoneInfo | None:
        return self.settings.timezone

    def owner_of(self, id: str) -> str | None:
        owner = self.owner(id) if callable(self.owner) else self.owner
        if owner is not None:
            check_owner(owner)
        return owner

    def visiting(self) -> "Config":
        """For an engine that works on others' conversations, and so must not delete them when it closes."""
        return replace(self, settings=self.settings.model_copy(update={"temporary": False}))

    def without_effects(self) -> "Config":
        """No summary or file is written. Stubs still name their files, so that they count the same."""
        files = self.files and replace(self.files, path=root_of(self.files), write=lambda *_: None)
        return replace(self, writer=None, files=files)


@dataclass(frozen=True)
class Hints:
    """What a door knows about one call that the request does not say."""

    wire: str | None = None
    model: str = ""  # For formats that name the model in the URL.
    window: int | None = None
    handle: bool = False  # Name the conversation's secret in stubs, for history tools in another process.
    aside: bool = False  # The last item asks about the history and will not become part of it.
    keeps: tuple[str, ...] = ()  # Tools that must be sent even if others are left out, such as a forced one.
    defers_tools: bool = True  # False if a framework would not pass on the provider's own way of loading a tool.
    recall: bool | None = False  # Whether we add and run our tools. None adds them once there is something to look up.
    tenant: str = ""  # Whose call it is, where one engine serves several who must learn nothing of each other.
    forgotten: frozenset[str] = frozenset()  # What was erased from the conversations that the history came through.
    shadow: bool = False  # The caller's own request is sent, and ours is only recorded.
    loop: "asyncio.AbstractEventLoop | None" = None  # Where an async summariser runs.


def configure(options: Options) -> Config:
    """Check the options, and merge them with the settings."""
    given: dict[str, Any] = dict(options)
    if unknown := sorted(given.keys() - Options.__annotations__.keys()):
        raise SettingsError(f"unknown option {unknown[0]!r}; the options are {', '.join(Options.__annotations__)}")
    # The settings take only what text can express.
    on_event, redact, summarizer, embedder = (
        given.pop(name) if callable(given.get(name)) else None
        for name in ("on_event", "redact", "summarizer", "embedder")
    )
    if given.pop("on_event", None) is not None:
        raise SettingsError("on_event: expected a function")
    if not callable(owner := given.pop("owner", None)) and owner is not None:
        check_owner(owner)
    counter = None if isinstance(given.get("counter"), str) else given.pop("counter", None)
    files = given.pop("files") if isinstance(given.get("files"), Files) else None
    if isinstance(given.get("pins"), str):
        given["pins"] = [given["pins"]]
    path = given.pop("settings", None)
    settings, policy = load_settings(given, path)
    count = counter_from(settings.counter if counter is None else counter)
    summarizer = summarizer or settings.summarizer
    listeners = [on_event] if on_event else []
    return Config(
        settings,
        policy,
        count,
        Writer(summarizer, policy, count) if summarizer and policy.summary != "off" else None,
        files or (Files(**settings.files.model_dump()) if settings.files else None),
        redact or (mask_credentials if settings.redact else None),
        listeners,
        owner,
        _embedder(embedder, settings, listeners),
    )


def _embedder(function: Embed | None, settings: Settings, listeners: list[Listener]) -> Embedder | None:
    if function is not None:
        return Embedder(function, getattr(function, "__qualname__", type(function).__qualname__), listeners)
    endpoint = settings.embedder
    if isinstance(endpoint, str):
        from backscroll.search.local_model import local_model

        model = local_model(endpoint)
        return Embedder(model, model.name, listeners)
    return Embedder(endpoint.embed, endpoint.model, listeners) if endpoint else None
