"""Settings, and bad input."""

import re

import pytest

from backscroll import BackscrollError, Conversation, InvalidRequestError, Policy, SettingsError
from backscroll.settings.model import load_settings
from backscroll.store import open_store
from kit import histories as h
from kit.histories import Agent


def test_arguments_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    text = 'window = 1000\nstore = "${env:WHERE}/a.db"\n[policy]\npreset = "lean"\nlow_mark = 0.3\n'
    (tmp_path / "backscroll.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setenv("WHERE", "/data")
    assert load_settings({})[0].window == 1_000
    monkeypatch.setenv("BACKSCROLL_WINDOW", "2000")
    monkeypatch.setenv("BACKSCROLL_POLICY__TRIGGER", "0.5")
    settings, policy = load_settings({})
    assert (settings.window, settings.store) == (2_000, "/data/a.db")
    assert policy == Policy(preset="lean", low_mark=0.3, trigger=0.5)
    settings, policy = load_settings({"window": 3_000, "policy": "window"})
    assert (settings.window, policy) == (3_000, Policy(preset="window"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("windw = 1", "backscroll.toml: windw: unknown key"),
        ('window = "big"', "backscroll.toml: window: Input should be a valid integer"),
        ("[policy]\ntriger = 0.5", "backscroll.toml: policy: triger: unknown key"),
        ("[policy]\ntrigger = 1.5", "trigger: a fraction must be at most 1"),
        ("[policy]\nkeep = {lines = 3}", "keep: unknown unit 'lines'"),
        ('timezone = "Mars/Olympus"', "timezone: invalid timezone: Mars/Olympus"),
        ('redact = "keys"', "redact: Input should be 'secrets'"),
        ('[embedder]\nmodel = "m"', "embedder.url: Field required"),
        ("embedder = 5", 'embedder: expected "local"'),
        ('policy = "tiny"', "unknown preset 'tiny'"),
        ('store = "${env:NOT_SET_ANYWHERE}"', "store: the environment variable NOT_SET_ANYWHERE is not set"),
        ('[summarizer]\nmodel = "m"', "summarizer.url: Field required"),
        ("window = ", "backscroll.toml: Invalid value"),
        ("[service.web.agent_context]\nwarning_threshold = 7", "agent_context: warning_threshold"),
        ("[service]\nweb = 1", "service.web.agent_context: expected a table"),
        ("[models]\nllms = [1]", "models.llms: expected a list of tables"),
        ("[[models.llms]]\nname = []\ncontext_length = 5", "models.llms: name: Input should be a valid string"),
        ('store = "mine.db"\n[models]\nlocal = 8000', "store cannot stand beside [service] or [models]"),
        ('store = "${HOME}/a.db"', "store: write a variable as ${env:NAME}"),
        ("[windows]\ngpt-4.1 = 5", "put a model's name in quotes"),
        ("[windows]\nlocal = true", "windows.local: expected a number of tokens"),
        ('pins = "One rule."', "pins: expected a list of texts"),
        ('pins = ["café"]', "not UTF-8 or UTF-16 text (byte 12)"),
        pytest.param("pins = " + "[" * 5_000, "nested too deeply", id="deep"),
    ],
)
def test_a_wrong_key_or_value_in_the_file_is_named(text, named, tmp_path):
    (tmp_path / "backscroll.toml").write_text(text, "latin-1")
    with pytest.raises(SettingsError, match=re.escape(named)):
        Conversation()


@pytest.mark.parametrize("options", [{"window": 0}, {"windw": 1}, {"wire": "grpc"}, {"redact": "x"}, {"counter": 5}])
def test_a_wrong_argument_is_named(options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        Conversation(**options)


def test_a_settings_path_may_start_at_home(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text('[[models.llms]]\nname = "a"\ncontext_length = -1', "utf-16-le")
    monkeypatch.setenv("HOME", str(tmp_path))
    settings, policy = load_settings({}, "~/mine.toml")
    assert (settings.windows, policy.preset) == ({}, "dbgpt")


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("BACKSCROLL_WINDWO", "1")
    with pytest.raises(SettingsError, match="did you mean BACKSCROLL_WINDOW"):
        Conversation()


DBGPT = """
[system]
language = "${env:DBGPT_LANG:-zh}"
[service.web]
port = 5670
[service.web.agent_context]
max_context_tokens = %d
reserved_tokens = 2000
warning_threshold = 0.6
error_threshold = 0.8
critical_threshold = 0.85
min_keep_recent_rounds = 4
max_observation_age_rounds = 6
truncated_observation_max_chars = 150
min_keep_tokens = 5000
max_compact_failures = 2
[[models.llms]]
name = "${env:LLM_MODEL_NAME:-house-model}"
api_key = "${env:A_KEY_THAT_IS_NOT_SET}"
context_length = 50000
"""


@pytest.mark.parametrize(
    ("most", "model", "window"), [(0, "house-model", 50_000), (-1, "other", 120_000), (30_000, "x", 30_000)]
)
def test_a_dbgpt_settings_file_works_as_it_is(most, model, window, tmp_path, open_chat, events):
    (path := tmp_path / "dbgpt.toml").write_text(DBGPT % most)
    open_chat(settings=path, window=None).prepare({"model": model, "messages": [h.user("Hi")]})
    assert events.of("context.status")[0]["budget"] == window - 2_000
    thresholds = {"warning_threshold": 0.6, "error_threshold": 0.8, "critical_threshold": 0.85}
    assert load_settings({}, path)[1] == Policy(
        preset="dbgpt",
        trigger=0.6,
        summary_trigger=0.8,
        keep={"rounds": 4, "tokens": 5_000},
        stub_after={"rounds": 6},
        stub_results_over=150,
        stub_keeps=150,
        summary_failures=2,
        reserved_tokens=2_000,
        **thresholds,
    )


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("item", "named"),
    [
        ("text", "messages[4] must be an object, but is str"),
        ({"content": "x"}, "messages[4].role must be a string, but is missing"),
        ({"role": "wizard", "content": "x"}, "messages[4].role is 'wizard'"),
        ({"role": "user", "content": 5}, "messages[4].content must be a string, but is int"),
        ({"role": "user", "content": [{"text": "x"}]}, "messages[4].content[0].type must be a string"),
        ({"role": "user", "content": b"x"}, "messages[4] holds a bytes"),
        ({"role": "user", "content": "x", "score": float("nan")}, "messages[4] holds nan"),
        ({"role": "user", "content": "x", "deep": nested(5_000)}, "messages[4] is nested more than 200"),
        ({"role": "tool", "content": "x"}, "messages[4].tool_call_id must be a string"),
        ({"role": "assistant", "tool_calls": [{"id": "a"}]}, "messages[4].tool_calls[0].function must be an object"),
        (None, "bytes; the limit is 67,108,864"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_item_is_named_and_the_store_stays_as_it_was(item, named, open_chat, store):
    agent = Agent(open_chat()).work(1)
    before = open_store(store).find("test")
    with pytest.raises(InvalidRequestError, match=re.escape(named)):
        agent.chat.prepare(h.request("chat", [*agent.items, item or h.user("x" * 70_000_000)]))
    assert open_store(store).find("test") == before
    agent.work(1)


@pytest.mark.parametrize(
    "request_",
    [None, [], {}, {"messages": []}, {"messages": "hi"}, {"input": 5}, {"input": "x", "max_output_tokens": "a"}],
)
def test_a_bad_request_is_refused(request_, open_chat):
    with pytest.raises(InvalidRequestError):
        open_chat().prepare(request_)


@pytest.mark.parametrize("name", ["", 5, "a\nb", "x" * 600])
def test_a_bad_id_is_refused(name):
    with pytest.raises(BackscrollError, match="conversation id"):
        Conversation(name)


def test_a_string_input_stays_a_string(open_chat):
    chat = open_chat()
    assert chat.prepare({"model": "gpt-4o", "input": "Hello"}) == {"model": "gpt-4o", "input": "Hello"}
    assert len(chat.prepare({"model": "gpt-4o", "input": h.filler(300_000)})["input"]) < 30_000


def test_a_key_is_trimmed_and_one_that_no_header_can_hold_is_refused_without_being_quoted():
    endpoint = {"url": "http://127.0.0.1:1/v1", "model": "m"}
    settings = load_settings({"summarizer": endpoint | {"api_key": "hush\n"}})[0]
    assert settings.summarizer.api_key.get_secret_value() == "hush"
    with pytest.raises(SettingsError, match="api_key") as error:
        load_settings({"summarizer": endpoint | {"api_key": "hush\nhush"}})
    assert "hush" not in str(error.value)


def test_a_policy_key_named_self_is_a_wrong_key_like_any_other():
    with pytest.raises(SettingsError, match="self"):
        load_settings({"policy": {"self": 1}})


def test_redacting_secrets_from_the_settings_keeps_them_out_of_the_store_but_not_out_of_the_request(monkeypatch):
    key = "ghp_" + "a1B2" * 9
    monkeypatch.setenv("BACKSCROLL_REDACT", "secrets")
    with Conversation(store=":memory:") as chat:
        body = chat.prepare({"model": "gpt-4o", "messages": [{"role": "user", "content": f"Push with {key} today."}]})
        stored = chat.history()[0]["content"]
    assert key in body["messages"][0]["content"]
    assert key not in stored
    assert stored.startswith("Push with")
