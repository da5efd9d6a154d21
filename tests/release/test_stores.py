"""What an earlier release stored opens whole on both databases, and docs/storage.md tells the truth about upgrading."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

from backscroll import Conversation, Store
from backscroll.integrations.langgraph import BackscrollSaver
from kit import histories as h
from kit import rules
from kit.postgres import running_server
from kit.stores import cli, everything_in, python, query
from release.conversations import THREAD, TOLD, WINDOW, WIRES, digest, graph

pytestmark = pytest.mark.slow

COMMITS = {"0.1.0": "604e124", "0.2.0": "fe9eb1c"}
OLD_WORKER = """
import sys
from backscroll import Conversation, StoreError
with Conversation("job", store=sys.argv[1]) as chat:
    messages = [{"role": "user", "content": "One."}]
    chat.prepare({"model": "gpt-4o", "messages": messages})
    print("running", flush=True)
    sys.stdin.readline()
    messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Two."}]
    chat.prepare({"model": "gpt-4o", "messages": messages})
try:
    Conversation("job", store=sys.argv[1])
except StoreError as error:
    print(error)
"""


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, release, tmp_path):
    if request.param == "sqlite":
        (path := tmp_path / "store.db").write_bytes(release.read("store.db"))
        return str(path)
    url = running_server().new_database()
    running_server().execute(release.read("store.sql"), url.rpartition("/")[2])
    return url


def test_conversations_and_checkpoints_carry_on(release, store, open_chat):
    for wire in WIRES:
        chat, recorded = open_chat(f"ordinary-{wire}", window=WINDOW), release.conversations[f"ordinary-{wire}"]
        assert chat.history() == recorded["request"][rules.items_key(wire)]
        assert dict(chat.state) == {"plan": ["ship"]}
        assert "code E4012" in chat.run_tool("history_search", {"query": "E4012", "mode": "ranked"})
        assert any(chat.run_tool("history_read", {"ref": f"s{n}"}).endswith("billing files.") for n in (1, 2, 3))
        assert digest(chat.prepare(recorded["request"])) == recorded["sent"][-1]
    with BackscrollSaver(store) as saver:
        messages = graph(saver).invoke({"messages": [("user", "Three.")]}, THREAD)["messages"]
    assert [message.content for message in messages[::2]] == ["One.", "Two.", "Three."]


def test_what_it_stored_can_be_erased_with_its_copies(release, store, open_chat):
    with Store(store) as opened:
        opened.forget("ordinary-chat:m5")
        request = release.conversations["ordinary-chat"]["request"]
        assert "E4012" in str(request)
        sent = str(open_chat("ordinary-chat", window=WINDOW).prepare(request))
        assert ("E4012" in sent, "Refactor the billing module." in sent) == (False, True)
        if release.folder.name != "0.1.0":
            assert opened.pins(owner="user-7") == ["Allergic to nuts."]
            assert opened.search("locker codes", owner="user-7")[0].text in (TOLD, "What is my locker code?")
            assert f"> {TOLD}" in everything_in(store)  # As automatic recall quotes it.
            assert TOLD in str(open_chat("reads", owner="user-7").history())
            opened.delete("told")
            assert "ZEBRA" not in everything_in(store)
            assert "ZEBRA" not in str(open_chat("recalls", owner="user-7").prepare({"model": "gpt-4o"}))
            cli("verify", "recalls", "reads", "--store", store)
    cli("verify", "ordinary-chat", "--store", store)
    cli("gc", "--older-than", "0", "--store", store)
    assert query(store, "SELECT COUNT(*) FROM backscroll_entries") == [(0,)]


def test_an_upgrade_is_told_once_and_shuts_the_old_release_out(release, postgres_url, caplog):
    if release.folder.name not in COMMITS:
        pytest.skip("its format is today's, so there is nothing to upgrade")
    command = ["git", "-C", Path(__file__).parents[2], "archive", COMMITS[release.folder.name], "src"]
    if (archive := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("this checkout does not have that release's code")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall("old", **{"filter": "data"} if hasattr(tarfile, "data_filter") else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with python("-c", OLD_WORKER, postgres_url, env={"PYTHONPATH": "old/src"}, **pipes) as worker:
        assert worker.stdout.readline() == "running\n"
        with Conversation("job", store=postgres_url) as chat:
            assert "upgrade it" in worker.communicate("\n")[0]
            assert chat.history() == [h.user("One."), h.reply("chat", "Done."), h.user("Two.")]
    cli("verify", "--store", postgres_url)
    assert caplog.text.count("store.upgraded") == 1
