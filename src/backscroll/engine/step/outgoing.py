"""Lines a draft up with the caller's request, so that untouched items go out as the caller's own objects."""

import bisect
from collections.abc import Sequence

from backscroll import jsonio
from backscroll.core.draft import Draft
from backscroll.core.entries import Entry
from backscroll.engine.state.budget import Preamble
from backscroll.engine.state.window import Budget
from backscroll.log.commit import Described
from backscroll.log.matching import Match
from backscroll.log.records import Step
from backscroll.wire import breakpoints
from backscroll.wire.render import RENDERING, Sent, render


class Outgoing:
    def __init__(
        self, draft: Draft, match: Match, preamble: Preamble, path: Sequence[int], repeated: Step | None
    ) -> None:
        """`path` numbers the branch's entries. It ends where the request does, whatever stands at the start.

        `repeated` is the step that this one repeats. Its rules are used again, so that the same bytes go out.
        """
        self.rendering = min(repeated.rendering, RENDERING) if repeated else RENDERING
        self.draft, self._match, self._preamble = draft, match, preamble
        request = self.request = match.request
        shift = len(request.items) - len(path)
        in_view = enumerate(draft.entries, len(request.items) - len(draft.entries))
        kept = [*draft.standing, *filter(None, [draft.carried])]
        folded = ((bisect.bisect_left(path, entry.number) + shift, entry) for entry in kept)
        # The caller's index of each entry that is sent, and the caller's cache markers, both by entry number.
        # An erased entry has none, so that its stand-in is sent even if the caller sends the original again.
        self.indexes = {each.number: at for at, each in (*folded, *in_view) if at >= match.first and not each.erased}
        self._markers = {path[index - shift]: found for index, found in match.markers.items() if index >= match.first}
        is_wanted = draft.limits.policy.cache_breakpoints and not self._markers
        self.places_breakpoints = is_wanted and breakpoints.are_needed(request, draft.tokens)

    @property
    def tool_tokens(self) -> int:
        """Of the tools that are sent, which may be fewer than the caller's."""
        return self.draft.limits.fixed - self._preamble.system

    def described(self, budget: Budget) -> Described:
        preamble = self._preamble
        return Described(
            request=self.request,
            preamble=preamble.stored,
            preamble_digest=preamble.digest,
            preamble_identity=preamble.identity,
            system=preamble.system,
            tools=self.tool_tokens,
            tools_left_out=max(0, preamble.tools - self.tool_tokens),
            window=budget.window,
            budget=budget.tokens,
            markers=self._markers,
            placed_breakpoints=self.places_breakpoints,
            rendering=self.rendering,
            own_tools=preamble.own_tokens,
        )

    def render(self) -> Sent:
        request = self.request
        return render(
            request,
            self.draft,
            self._source,
            self._markers,
            place_breakpoints=self.places_breakpoints,
            cache_ttl=self.draft.limits.policy.cache_ttl,
            rendering=self.rendering,
        )

    def _source(self, entry: Entry) -> jsonio.Json:
        index = self.indexes.get(entry.number)
        if index is not None:
            return self._match.item(index)
        # Our own copy must never reach a caller, who might change it.
        return self.request.wire.from_store(jsonio.plain(entry.item, "item"), self.request.fields)
