"""`backscroll export` and `import`."""

import base64
import copy
import json
import stat
import subprocess
from pathlib import Path

import pytest

from backscroll import Conversation
from backscroll.store.compression import compress, decompress
from backscroll.store.transfer import rows_of
from backscroll.upkeep import export
from kit import histories as h
from kit import rules
from kit.histories import Agent
from kit.stores import cli, names, opened, python, query, run

OPTIONS = {"window": 6_000, "summarizer": lambda _: "The billing work so far.", "policy": "deepagents"}


def rows(location, name):
    with opened(location) as store:
        found = rows_of(store, store.get(name))
    return found._replace(blobs=[blob._replace(data=decompress(blob.data)) for blob in found.blobs])


def test_a_whole_conversation_goes_to_postgres_and_back_and_carries_on_alike(wire, store, postgres_url):
    with Conversation("job", store=store, **OPTIONS) as chat:
        agent = Agent(chat, wire, 6_000, task="Half \ud83d, two halves \ud83d\ude00, NUL \x00, 中文, \x1b[2J.")
        chat.pin("Never touch auth.")
        chat.state["plan"] = [2**80]
        agent.items.append(h.user([h.image(wire, h.png(50, 50, 5_000))]))
        agent.work(14).send()
        abandoned = copy.deepcopy(agent.request)
        del agent.items[-4:]
        agent.work(1, "The other branch.").send()
        history = chat.history()
    original = rows(store, "job")
    assert {"summary", "board", "view", "usage"} <= {record.kind for record in original.records}

    Path("piped.json").write_text((shown := cli("export", "job", "--store", store)).out)
    *sent, reply = shown.json["history"]
    assert json.dumps(sent) == json.dumps(history)
    assert (reply["role"], "ok" in rules.text_of(reply).splitlines()) == ("assistant", True)
    assert "\x1b" not in shown.out
    cli("import", "piped.json", "--store", postgres_url)
    cli("export", "--all", "--output", "all.json", "--store", postgres_url)
    assert cli("import", "all.json", "--store", "back.db", "--json").json["imported"] == ["job"]
    assert rows(postgres_url, "job") == rows("back.db", "job") == original

    def carry_on(location):
        with Conversation("job", store=location, **OPTIONS) as chat:
            assert chat.state["plan"] == [2**80]
            found = chat.run_tool("history_read", {"ref": "s1"})
            return chat.prepare(agent.request), chat.prepare(abandoned), found

    assert carry_on(postgres_url) == (expected := carry_on(store))
    assert "Never touch auth." in rules.text_of(expected[0])
    assert "The billing work so far." in expected[2]


@pytest.mark.slow
def test_through_a_pipe_under_another_id_with_a_new_secret(store):
    run(store, "job")
    source = python("-m", "backscroll", "export", "job", "--store", store, stdout=subprocess.PIPE)
    target = python("-m", "backscroll", "import", "-", "--as", "copy", "--store", store, stdin=source.stdout)
    assert target.wait() == source.wait() == 0
    source.stdout.close()
    assert rows(store, "copy") == rows(store, "job")._replace(name="copy")


def test_the_readable_history_alone_and_the_secret_never(store):
    history = [*run(store, "job").request["messages"], h.reply("chat", "ok")]
    for shown in (
        cli("export", "job", "--history", "--store", store),
        cli("export", "job", "--store", store, terminal=True),
    ):
        assert shown.json == {"id": "job", "history": history}
    assert "--output" in shown.err
    Path("history.json").write_text(shown.out)
    assert "not a whole export" in cli("import", "history.json", "--store", "new.db", code=1).err
    whole, ((secret,),) = (
        cli("export", "job", "--store", store),
        query(store, "SELECT secret FROM backscroll_conversations"),
    )
    assert secret not in whole.out + decompress(base64.b64decode(whole.json["log"])).decode()


def test_the_file_is_private_and_never_replaces_another(store, monkeypatch):
    run(store, "job")
    cli("export", "job", "-o", "job.json", "--store", store)
    assert stat.S_IMODE(Path("job.json").stat().st_mode) == 0o600
    assert "File exists" in cli("export", "job", "-o", store, "--store", store, code=1).err
    assert "no conversation 'other'" in cli("export", "job", "other", "-o", "no.json", "--store", store, code=1).err
    monkeypatch.setattr("backscroll.cli.export.MAX_FILE_BYTES", 100)
    assert "export fewer" in cli("export", "job", "-o", "no.json", "--store", store, code=1).err
    assert not Path("no.json").exists()
    assert names(store) == ["job"]


def test_one_clash_keeps_every_conversation_out(any_store):
    for name in ("a", "b", "c"):
        run("source.db", name)
    run(any_store, "b", result="Already here.")
    before = rows(any_store, "b")
    cli("export", "a", "b", "c", "-o", "three.json", "--store", "source.db")
    assert "already has a conversation 'b'" in cli("import", "three.json", "--store", any_store, code=1).err
    assert "holds 3" in cli("import", "three.json", "--as", "d", "--store", any_store, code=1).err
    assert (names(any_store), rows(any_store, "b")) == (["b"], before)
    cli("verify", "--store", any_store)


def sealed(document):
    return document | {"sha256": export._checksum(document)}


def in_log(change):
    """Damage under a checksum that is right, as a faulty program would write it."""

    def damage(document):
        change(log := json.loads(decompress(base64.b64decode(document["log"]))))
        return sealed(document | {"log": base64.b64encode(compress(json.dumps(log).encode())).decode()})

    return damage


DAMAGE = {
    "not valid JSON": lambda good: json.dumps(good)[:-40],
    "not a whole export": lambda good: {"messages": []},
    "upgrade": lambda good: good | {"version": 4},
    "its checksum": lambda good: good | {"history": []},
    "does not match": lambda good: good | {"log": good["log"][:50] + good["log"][51:]},
    "twice": lambda good: [good, good],
    "printable": lambda good: sealed(good | {"id": ""}),
    "has a malformed log": lambda good: sealed(good | {"log": "AAAA"}),
    "has no owner": in_log(lambda log: log.update(profile=[["home", 1, "Porto", 1.0, "kept"]])),
    "wrong type": in_log(lambda log: log.update(updated="today")),
    "out of range": in_log(lambda log: log.update(updated=1e300)),
    "records are missing": in_log(lambda log: log["records"].pop(1)),
    "UNIQUE": in_log(lambda log: log["blobs"].append(log["blobs"][0])),
    "lacks 1 blobs": in_log(lambda log: log["blobs"].pop(0)),
    "does not come before": in_log(lambda log: log["records"][0].__setitem__(2, 1)),
}


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    run(source := str(tmp_path_factory.mktemp("archive") / "source.db"), "job")
    with opened(source) as store:
        return export.export_all(store, ["job"])[0]


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_file_is_refused_before_any_store_is_touched(cause, good, store):
    damaged = DAMAGE[cause](good)
    sound = sealed(good | {"id": "sound"})
    listed = [sound, *damaged] if isinstance(damaged, list) else [sound, damaged]
    Path("bad.json").write_text(damaged if isinstance(damaged, str) else json.dumps(listed))
    assert cause in cli("import", "bad.json", "--store", store, code=1).err
    assert not Path(store).exists()


def test_a_file_may_be_laid_out_and_encoded_anew(good, store):
    Path("job.json").write_text(json.dumps(good, sort_keys=True, indent="\t"), "utf-16", newline="\r\n")
    cli("import", "job.json", "--store", store)
    assert names(store) == ["job"]
