"""Who is calling, and which session the client says that the call belongs to."""

import contextlib
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from starlette.requests import Request

from backscroll import jsonio
from backscroll.errors import InvalidRequestError
from backscroll.log.names import check_id, check_owner
from backscroll.proxy.errors import RefusedError
from backscroll.wire import WIRES

OUR_HEADERS = "x-backscroll-"  # How the name of each begins.
CONVERSATION_HEADER, OWNER_HEADER = f"{OUR_HEADERS}conversation", f"{OUR_HEADERS}owner"
# The narrowest come first: a Codex session has a thread for each sub-agent. Keys for sticky routing, such as
# x-session-affinity and x-session-id, are not among them, because many people may share one.
_ID_HEADERS = (
    CONVERSATION_HEADER,
    "x-claude-code-session-id",
    "thread-id",
    "thread_id",
    "x-opencode-session-id",
    "session-id",
    "session_id",
)
_AGENT_HEADER = "x-claude-code-agent-id"
_CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class Caller(NamedTuple):
    tenant: str  # A hash, so a credential goes no further than this module. Empty if there is only one user.
    id: str | None
    owner: str | None = None


@dataclass(frozen=True)
class Tenancy:
    """By default each credential is a tenant."""

    header: str | None = None
    single_user: bool = False
    owner_header: str | None = None  # Without it, conversations have no owner.

    def caller(self, request: Request) -> Caller:
        """Refuses a header that names an owner or a conversation and cannot be honoured."""
        understood = {CONVERSATION_HEADER, (self.owner_header or "").lower(), (self.header or "").lower()}
        for name in request.headers:
            if name.startswith(OUR_HEADERS) and name not in understood:
                raise RefusedError(400, self._objection(name))
        owner = _named(request, self.owner_header, check_owner) if self.owner_header else None
        id = next(filter(None, (_named(request, name, check_id) for name in _ID_HEADERS)), None)
        if id and (agent := _named(request, _AGENT_HEADER, check_id)):
            id = f"{id}-{agent}"
        return Caller(self._tenant(request), id, owner)

    def _objection(self, name: str) -> str:
        if name != OWNER_HEADER:
            return f"the header {name} is not known; a conversation is named by {CONVERSATION_HEADER}"
        if self.owner_header:
            return f"this proxy takes the owner from {self.owner_header}, and not from {name}"
        # Whoever may name an owner can read that owner's conversations, so the operator has to allow it.
        return f"this proxy has no owners; start it with --owner-header {name}"

    def _tenant(self, request: Request) -> str:
        if self.single_user:
            return ""
        if self.header:
            marks = request.headers.getlist(self.header)
            if len(marks) != 1 or not marks[0]:
                raise RefusedError(400, f"this proxy needs one {self.header} header to tell its tenants apart")
        else:
            given = [value for name in _CREDENTIAL_HEADERS for value in request.headers.getlist(name)]
            marks = [value.removeprefix("Bearer ") for value in given] + request.query_params.getlist("key")
        return hashlib.sha256(jsonio.dumps(["backscroll tenant", list(dict.fromkeys(marks))])).hexdigest()


def credentials(request: Request) -> list[tuple[str, str]]:
    """The headers with which we may ask the upstream something on the caller's behalf."""
    names = (*_CREDENTIAL_HEADERS, *(name for wire in WIRES.values() for name in wire.own_headers))
    return [(name, value) for name, value in request.headers.items() if name in names]


def _named(request: Request, header: str, check: Callable[[str], None]) -> str | None:
    """The name that a header gives, or None if the request lacks that header."""
    if not (values := request.headers.getlist(header)):
        return None
    if len(values) > 1:
        raise RefusedError(400, f"a request may have only one {header} header")
    name = values[0]
    with contextlib.suppress(UnicodeError):  # Starlette reads headers as Latin-1, and most clients write UTF-8.
        name = name.encode("latin-1").decode()
    try:
        check(name)
    except InvalidRequestError as error:
        raise RefusedError(400, f"the header {header}: {error}") from None
    return name
