"""A credential stays exact in its own conversation, and reaches no other."""

import json

import pytest

from backscroll.core.credentials import WITHHELD, mask_credentials
from backscroll.core.tools.specs import MODES
from kit import histories as h

# All are made up, and put together here so that no scanner takes this file for a leak.
NOISE = "Zq7xM2vd" * 6
KEY = "sk-" + "proj-" + NOISE
PEM = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{NOISE}+/\n{NOISE}\nZq7x==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        "sk-" + f"ant-api03-{NOISE}",
        "ghp" + f"_{NOISE[:36]}",
        "AIza" + NOISE[:35],
        "xoxb" + f"-1234-{NOISE}",
        f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}",
        f"aws_secret_access_key = {NOISE[:20]}/{NOISE[:19]}",
        f"postgres://app:{NOISE[:9]}@db/orders",
        f"Authorization: Bearer {NOISE}",
        PEM,
        PEM.partition("\nZq7x==")[0],
    ],
)
def test_a_credential_is_masked_in_text_and_in_json(secret):
    text = f"First line\n{secret}\n(密钥{secret}) last \ud800"
    for masked in (mask_credentials(text), json.loads(mask_credentials(json.dumps(text)))):
        assert "Zq7x" not in masked
        assert masked.startswith("First line\n")
        assert masked.endswith(") last \ud800")
        assert masked.count(WITHHELD) == 2
        assert mask_credentials(masked) == masked


def test_ordinary_text_is_left_alone():
    text = (
        "task-proj-planning-for-the-next-quarter sk-learn 9fceb02d0ae598e95dc970b74767f19372d61af8 "
        "http://localhost:8080/a@b postgres://app:${PASSWORD}@db Authorization: Bearer $TOKEN hf_hub_download"
    )
    assert mask_credentials(text) == text


def test_no_way_in_brings_a_credential_from_another_conversation(open_chat):
    old = open_chat("old", owner="ann")
    old.add(h.user(f"The deploy script's key is {KEY}"), *h.round_("chat", 1, json.dumps([{"key": KEY}]), {"key": KEY}))
    (new := open_chat("new", owner="ann")).add(h.user("Which key does the deploy script use?"))
    answers = [
        json.dumps(new.prepare({"model": "gpt-4o"})),
        *(new.run_tool("history_search", {"query": "key", "scope": "owner", "mode": mode}) for mode in MODES),
        *(new.run_tool(name, {"ref": "old:m1-m3"}) for name in ("history_read", "history_list")),
        new.run_tool("history_query", {"ref": "old:m3", "sql": "SELECT key, hex(key) FROM result"}),
    ]
    for answer in answers:
        assert (WITHHELD in answer, "Zq7x" in answer, b"Zq7x".hex().upper() in answer) == (True, False, False)
    for mode in MODES:
        assert "no matches]" in new.run_tool("history_search", {"query": "Zq7x", "scope": "owner", "mode": mode})
        assert KEY in old.run_tool("history_search", {"query": KEY, "mode": mode})
    assert KEY in old.run_tool("history_read", {"ref": "old:m1"})


def test_an_embedder_is_not_sent_a_credential(open_chat):
    sent = []
    chat = open_chat(embedder=lambda texts: sent.extend(texts) or [[1.0, 2.0]] * len(texts))
    chat.add(h.user(f"Use {KEY}"))
    chat.run_tool("history_search", {"query": f"use {KEY}", "mode": "ranked"})
    assert {f"Use {WITHHELD}", f"use {WITHHELD}"} <= set(sent)
    assert "Zq7x" not in "".join(sent)
