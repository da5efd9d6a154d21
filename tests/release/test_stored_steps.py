"""A step that an earlier release stored still renders the bytes that it sent, and its conversation can go on.

If a change to parsing or rendering fails here, keep the old behaviour for old steps: `Step.rendering` says which rules
made each one. Do not record the samples again.
"""

import copy
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from backscroll.core.view import Edit, Note, Section
from backscroll.log import records
from backscroll.log.log import Log
from backscroll.reports.inspection import inspect_step
from backscroll.reports.timeline import Timeline
from backscroll.store import open_store
from backscroll.tokens.calibration import Calibration
from backscroll.wire import WIRES as FORMATS
from backscroll.wire.usage import Usage
from kit import histories as h
from kit import other_formats, rules
from kit.provider import Provider
from release.conversations import OTHER_WIRES, PIN, WINDOW, WIRES, digest


def rendered(store, name):
    """Every step's body, as the dashboard and `backscroll show` render it."""
    with closing(open_store(store)) as opened:
        log, timeline = Log(opened, name).refresh(), Timeline()
        timeline.take(log.records())
        return [inspect_step(log, stats)["request"] for stats in timeline.steps]


def changed_steps(store, release):
    return [
        f"{name}, step {number}"
        for name, recorded in release.conversations.items()
        for number, (body, sent) in enumerate(zip(rendered(store, name), recorded["sent"], strict=True), 1)
        if digest(body) != sent
    ]


@pytest.mark.slow
def test_every_exported_step_renders_what_was_sent(release, store, command):
    Path("export.json").write_bytes(release.read("export.json"))
    command("import", "export.json")
    command("verify")
    assert changed_steps(store, release) == []


def go_on(open_chat, name, recorded):
    """Repeat the last request, and then compact with new items at the end."""
    wire, request = recorded["wire"], copy.deepcopy(recorded["request"])
    chat, items = open_chat(name, window=WINDOW, wire=wire), request[FORMATS[wire].key]
    assert chat.history() == items, name
    assert digest(chat.prepare(request)) == recorded["sent"][-1], name
    base = "chat" if wire in OTHER_WIRES else wire
    more = [h.reply(base, "Done."), h.user("Now the invoices.")]
    for added in (more + [item for n in range(900, 905) for item in h.round_(base, n)], h.round_(base, 999)):
        items += added if base == wire else other_formats.translated_items(wire, added)
        body = chat.prepare(request)
        chat.compact()
    assert chat.history() == items, name
    assert all(text in rules.text_of(body) for text in ("Refactor the billing module.", "Now the invoices.")), name
    return chat, request, body


@pytest.mark.slow
def test_conversations_go_on_and_their_old_steps_stay(release, released_store, open_chat, events):
    for name, recorded in release.conversations.items():
        chat, request, body = go_on(open_chat, name, recorded)
        steps = list(map(digest, rendered(released_store, name)))
        assert steps[: len(recorded["sent"])] == recorded["sent"], name
        assert steps[-1] == digest(body), name
        if name.startswith("ordinary"):
            provider = Provider(recorded["wire"], WINDOW)
            chat.call(provider, request)
            assert PIN in provider.last_text
            assert dict(chat.state) == {"plan": ["ship"]}
            assert "code E4012" in chat.run_tool("history_search", {"query": "E4012"})
    assert {event["conversation"] for event in events.of("compaction.after")} == set(release.conversations)


def extended(kind, stored):
    """A stored list as a later version might write it: all that today's code writes, and one value more."""
    columns = {"seq": 0, "tip": 0, "time": 0, "preamble_blob": b""} if kind is records.Step else {}
    return [*records.to_list(records.from_list(kind, stored, **columns)), "later"]


def from_a_later_version(kind, value):
    if kind == "view":
        changes = value["changes"]
        changes["edits"] = [[*row[:2], *Edit(*row[2:]), "later"] for row in changes["edits"]]
        for key, row_kind in {"notes": Note, "front": Section}.items():
            if key in changes:
                changes[key] = [[*row_kind(*row), "later"] for row in changes[key]]
        changes["later"] = [1]
    elif kind == "usage":
        value[2:4] = [value[2] and extended(Usage, value[2]), extended(Calibration, value[3])]
    elif kind in ("hidden", "undo"):
        return value
    elif kind == "step":
        value[5] = [[*marker, "later"] for marker in value[5]]
    if row_kind := {"entry": records.Header, "step": records.Step, "summary": records.SummaryNote}.get(kind):
        return extended(row_kind, value)
    return [*value, "later"] if isinstance(value, list) else value | {"later": {"a": 1}}


def rewrite_as_a_later_version(database):
    """Add to every record, and end each conversation with a record of a new kind. The result is the kinds seen."""
    rows = database.execute("SELECT conversation, seq, kind, digest, body FROM backscroll_records").fetchall()
    for owner, seq, kind, _, body in rows:
        if body:
            data = json.dumps(from_a_later_version(kind, json.loads(body))).encode()
            database.execute("UPDATE backscroll_records SET body=? WHERE conversation=? AND seq=?", (data, owner, seq))
    for kind, *key in {(kind, owner, blob) for owner, _, kind, blob, _ in rows if kind in ("view", "board")}:
        where = "WHERE conversation=? AND digest=?"
        (data,) = database.execute(f"SELECT data FROM backscroll_blobs {where}", key).fetchone()
        value = from_a_later_version(kind, json.loads(zstandard.decompress(data)))
        data = zstandard.compress(json.dumps(value).encode())
        database.execute(f"UPDATE backscroll_blobs SET data=? {where}", (data, *key))
    database.execute("UPDATE backscroll_conversations SET seq = seq + 1")
    database.execute(
        "INSERT INTO backscroll_records (conversation, seq, kind, anchor, digest, body, time) "
        "SELECT id, seq, 'later', 1, x'', ?, updated FROM backscroll_conversations",
        (b'{"a": 1}',),
    )
    return {kind for _, _, kind, _, _ in rows}


@pytest.mark.slow
def test_what_a_later_version_adds_to_records_is_ignored(release, released_store, open_chat, command):
    with closing(sqlite3.connect(released_store)) as database, database:
        kinds = rewrite_as_a_later_version(database)
    assert kinds >= {"entry", "step", "view", "board", "usage", "summary", "limit", "event"}
    for wire in WIRES:
        name = f"ordinary-{wire}"
        assert list(map(digest, rendered(released_store, name))) == release.conversations[name]["sent"]
        assert PIN in rules.text_of(go_on(open_chat, name, release.conversations[name])[2])
        command("show", name)
