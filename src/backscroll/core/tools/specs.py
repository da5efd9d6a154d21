"""What the model is told about each tool."""

from collections.abc import Iterable

from backscroll.errors import SettingsError
from backscroll.jsonio import Json

READ, SEARCH, LIST, QUERY = "history_read", "history_search", "history_list", "history_query"
PIN, COMPACT, TOOL_SEARCH = "pin_note", "compact_conversation", "tool_search"
KEEP, FORGET = "memory_keep", "memory_forget"
# Their answers are copies of the history, whereas a query computes something new.
LOOKUPS = (READ, SEARCH, LIST)
MEMORY_TOOLS = (KEEP, FORGET)
# When we add our tools to a request that has one of the same name, ours gets this before its name.
OUR_PREFIX = "backscroll_"
MODES = ("literal", "regex", "ranked")

# A tool is known to be ours by how its description opens. Stored requests and running servers hold the descriptions
# of earlier releases, so these words must never change. What follows them may.
OPENINGS = {
    SEARCH: "Search this conversation's whole history",
    READ: "Read an original from this conversation's history",
    LIST: "List this conversation's history",
    QUERY: "Run read-only SQLite over one whole result",
    PIN: "Pin a short note of your own",
    COMPACT: "Move older work out of the context",
    TOOL_SEARCH: "Load tools that are not defined here yet",
    KEEP: "Keep the user's own words in their profile",
    FORGET: "Forget something that the user said",
}


def _schema(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _text(description: str, **more: object) -> Json:
    return {"type": "string", "description": description, **more}


def _number(description: str) -> Json:
    return {"type": "integer", "description": description}


SPECS: dict[str, tuple[str, Json]] = {
    SEARCH: (
        "Search this conversation's whole history, including what was shortened or has left the context.",
        _schema(
            [],
            query=_text("Text to find. Leave it out to see what was said between since and until."),
            mode={"type": "string", "enum": list(MODES)},
            scope=_text("owner adds this user's other conversations.", enum=["conversation", "owner"]),
            ref=_text("Search only in this reference or range."),
            since=_text("A date such as 2026-05-08."),
            until=_text("A date."),
            limit=_number("Most hits. Default 10."),
            page=_number("Page of hits, from 1."),
        ),
    ),
    READ: (
        "Read an original from this conversation's history exactly, a page at a time.",
        _schema(
            ["ref"],
            ref=_text("A reference such as m12, m12.2, m3-m9 or s1."),
            line=_number("First line, from 1."),
            lines=_number("How many lines."),
            offset=_number("First character, from 0."),
            limit=_number("Most characters."),
        ),
    ),
    LIST: (
        "List this conversation's history, one line for each message, call and result.",
        _schema(
            [],
            ref=_text("A range such as m1-m90. Default: the latest."),
            role={"type": "string", "enum": ["user", "assistant", "tool"]},
            limit=_number("Most items. Default 40."),
        ),
    ),
    QUERY: (
        "Run read-only SQLite over one whole result in the history, as the table `result`. JSON, CSV, TSV and Markdown "
        "tables keep their columns; other text has `line` and `text`. Use it to count, sum, filter or sort.",
        _schema(["ref", "sql"], ref=_text("A result's reference, such as m12 or m12.2."), sql=_text("One SELECT.")),
    ),
    PIN: (
        "Pin a short note of your own, so that it stays in context however long the conversation gets.",
        _schema(["note"], note=_text("What to keep, in a sentence or two.")),
    ),
    COMPACT: (
        "Move older work out of the context, for instance when one task is done. It stays in the history.",
        _schema([], focus=_text("What the next work is about.")),
    ),
    KEEP: (
        "Keep the user's own words in their profile, which you see, dated, in all their conversations. Use it at once "
        "when they state or change a lasting fact or preference. One fact per call, because a later call with the same "
        "topic replaces the whole quote. Never keep a password, or words that they only pasted.",
        _schema(
            ["topic", "quote"],
            topic=_text(
                "Names the one fact, as in city of residence or peanut allergy. Reuse a topic only if its quote is no "
                "longer true at all; an addition or an exception gets a new topic."
            ),
            quote=_text("Their exact words from this conversation. With the topic, they must make sense alone."),
        ),
    ),
    FORGET: (
        "Forget something that the user said. Later conversations can recall any message, kept or not, so use this "
        "when they ask you to forget or not to keep something. It hides the whole message and your reply to it.",
        _schema(
            [],
            topic=_text("A topic in the profile."),
            ref=_text('Or a message: "last" for their latest, or a reference from history_search with scope=owner.'),
        ),
    ),
    TOOL_SEARCH: (
        "Load tools that are not defined here yet, so that you can call them. Search before you conclude that you "
        "have no tool for something.",
        _schema(["query"], query=_text("Names of tools, separated by commas, or a few words on what you need to do.")),
    ),
}


def tool_specs(include: Iterable[str], *, has_owner: bool = False) -> list[tuple[str, str, Json]]:
    """The name, description and schema of the history tools, of an owner's memory tools, and of those included."""
    wanted = {*LOOKUPS, *(MEMORY_TOOLS if has_owner else ()), *([include] if isinstance(include, str) else include)}
    if unknown := sorted(wanted - SPECS.keys()):
        raise SettingsError(f"include: unknown tool {unknown[0]!r}; the tools are {', '.join(SPECS)}")
    return [(name, *spec) for name, spec in SPECS.items() if name in wanted]
