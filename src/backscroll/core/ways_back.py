"""Tells the model how to get an original back, using only means that the request has."""

from dataclasses import dataclass, field

from backscroll.core.entries import PartRef
from backscroll.core.rounds import Exchange
from backscroll.core.step_files import has_text_file
from backscroll.core.tools.ours import OwnTools
from backscroll.core.tools.specs import KEEP, QUERY, READ, SEARCH


@dataclass(frozen=True, slots=True)
class WaysBack:
    """The ways in which the model can read an original: the history tools, files on disk, or neither."""

    read: str = ""  # The tools' names in the request, which an MCP client may have prefixed.
    search: str = ""
    handle: str = ""  # Tools that run in another process need it to find the conversation.
    folder: str = ""  # Where the agent sees the step files.
    query: str = ""
    own: OwnTools = field(default_factory=OwnTools)
    # Memory tools in another process need the handle from the first request on, before anything has left.
    memory_handle: str = ""
    on_demand: bool = False  # The request lacks our tools, but gets them as soon as something leaves it.

    @classmethod
    def of(cls, own: OwnTools, *, folder: str = "", handle: str = "", has_owner: bool = False) -> "WaysBack":
        read, search, query, keep = map(own.offered_as, (READ, SEARCH, QUERY, KEEP))
        for_history, for_memory = handle if read or query else "", handle if keep and has_owner else ""
        return cls(read, search if read else "", for_history, folder, query, own, for_memory)

    @property
    def available(self) -> bool:
        return bool(self.read or self.folder or self.on_demand)

    @property
    def signature(self) -> str:
        """A text that changes when the ways do, which means that the stubs must be worded again."""
        return "\n".join((self.read, self.search, self.handle, self.folder, self.query, self.memory_handle)).rstrip()

    def reads_back(self, exchange: Exchange) -> bool:
        """Whether a call fetches something from the history, by our tools or from a step file."""
        return self.own.is_lookup(exchange.name) or bool(self.folder and self.folder in exchange.input)

    def how(self, part_ref: PartRef, stem: str | None) -> str:
        """The sentence for one part's stub. `stem` is the name of its step file, without the extension."""
        ways = [f"call {self._call(part_ref.ref)}"] if self.read else []
        if self.folder and stem:
            beside = f" (plain text: {stem}.txt beside it)" if has_text_file(part_ref) else ""
            ways.append(f"open {self.folder}/{stem}.json{beside}")
        if ways:
            return "To read the original, " + " or ".join(ways)
        if part_ref.entry.role == "user":
            return f"Ask the user for what you need from it ({part_ref.ref})"
        if part_ref.entry.role == "model":
            return f"Look at what it produced to see the details ({part_ref.ref})"
        return f"To see it, run the call again if it changes nothing, asking for less if it is large ({part_ref.ref})"

    def notice(self) -> str:
        """The paragraph at the start of a compacted request, which says that text has left and how to get it back."""
        ways = []
        if self.read:
            search = f" {self.search} finds text anywhere in the history." if self.search else ""
            ways.append(f"References such as m1 name originals: read one with {self._call('m1')}.{search}")
        if self.folder:
            ways.append(f"Each step that left is a file in {self.folder}; grep there for text or for a reference.")
        how = " ".join(ways) or "To get a detail back, run the call again if it changes nothing."
        return (
            "Older parts of this conversation were shortened or moved out to fit the context window. "
            f"{how} Read the original before you act on exact details, and never copy a placeholder into a call."
        )

    def query_call(self, ref: str) -> str:
        """A call that computes over a result, up to its SQL, or nothing if that tool is not offered."""
        return f"{self.query}({self._arguments(ref)}" if self.query else ""

    def _call(self, ref: str) -> str:
        return f"{self.read}({self._arguments(ref)})"

    def _arguments(self, ref: str) -> str:
        return (f'handle="{self.handle}", ' if self.handle else "") + f'ref="{ref}"'
