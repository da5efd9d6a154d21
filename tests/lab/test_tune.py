import io
import tomllib
from pathlib import Path

import pytest

from backscroll import SettingsError
from backscroll.lab.replay import Result
from backscroll.lab.settings_file import SettingsFile
from backscroll.lab.tune import Trial, choose, frontier, read_rate
from backscroll.settings.model import load_settings

SMALL = ("--window", 8_000)
FILE = Path("backscroll.toml")
MINE = """\
# Ours, café
store = "${env:OUR_STORE:-mine.db}"

[policy]
trigger = 0.9  # late
exempt_tools = ["plan"]

[windows]
local = 8000
"""


@pytest.fixture
def short_search(monkeypatch):
    """For tests of what happens to the result."""
    for name, values in {
        "_TRIGGERS": (0.72, 0.3),
        "_LOW_MARKS": (0.3,),
        "_RECORD_SHARES": (),
        "_TRIGGER_STEPS": (),
    }.items():
        monkeypatch.setattr(f"backscroll.lab.tune.{name}", values)


def trial(bill, missed, over_window=0):
    return Trial({}, Result(bill, needy_steps=100, missed_steps=missed, over_window=over_window, sizes=[1]))


def test_the_choice_is_the_cheapest_within_the_miss_rate():
    current, cheap, good, beaten, careful = trial(300, 5), trial(100, 9), trial(200, 5), trial(250, 6), trial(400, 2)
    trials = [current, cheap, good, beaten, careful, trial(10, 0, over_window=3)]
    assert frontier(trials) == [cheap, good, careful]
    assert [choose(trials, limit) for limit in (None, 0.1, 0.03, 0)] == [good, cheap, careful, careful]


@pytest.mark.slow
def test_what_it_writes_gives_the_figures_that_it_showed(run, recording, tmp_path):
    found = run("tune", recording(rounds=20, reach=1), *SMALL, "--json").json
    current, chosen = found["trials"][0], found["chosen"]
    assert len(found["trials"]) > 10
    assert chosen["bill"] < current["bill"]
    assert chosen["miss_rate"] <= current["miss_rate"]
    replayed = run("replay", "run.json", *SMALL, "--json").json["results"][1]
    assert (replayed["bill"], replayed["miss_rate"]) == (chosen["bill"], chosen["miss_rate"])
    beside = run("replay", "run.json", *SMALL, "--policy", "default,backscroll.toml", "--json").json["results"]
    assert [row["bill"] for row in beside[1:]] == [current["bill"], chosen["bill"]]
    assert {path.name for path in tmp_path.iterdir()} == {found["written"], "run.json"}


def test_an_existing_file_changes_only_when_asked(run, recording, short_search):
    FILE.write_text(MINE, encoding="utf-8")
    options = ("tune", recording(rounds=40, reach=1), *SMALL)
    out = run(*options).out
    assert FILE.read_text(encoding="utf-8") == MINE
    for shown in ("bill per step", "misses", "(current)", "[policy]", "was not changed", "--update"):
        assert shown in out
    changes = run(*options, "--update", "--json").json["chosen"]["changes"]
    before = tomllib.loads(MINE)
    assert changes
    assert tomllib.loads(FILE.read_text(encoding="utf-8")) == before | {"policy": before["policy"] | changes}


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_first(run, recording, monkeypatch, answer, short_search):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    FILE.write_text(MINE, encoding="utf-8")
    monkeypatch.setattr("sys.stdin", Terminal(answer + "\n"))
    assert "Set these keys in backscroll.toml?" in run("tune", recording(rounds=40, reach=1), *SMALL).out
    assert (FILE.read_text(encoding="utf-8") == MINE) == (answer == "n")


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_an_update_keeps_every_other_byte(encoding, end):
    Path("real.toml").write_bytes(MINE.replace("\n", end).encode(encoding))
    Path("real.toml").chmod(0o600)
    FILE.symlink_to("real.toml")
    SettingsFile(None).write({"trigger": 5_000})
    assert Path("real.toml").read_bytes() == MINE.replace("0.9", "5000").replace("\n", end).encode(encoding)
    assert Path("real.toml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "policy",
    [
        'policy = "dbgpt"',
        'policy = { preset = "dbgpt" }',
        'policy.preset = "dbgpt"',
        '[policy]\npreset = "dbgpt"\n[policy.trigger]\nmessages = 9',
    ],
)
def test_an_update_keeps_the_preset_however_it_is_spelled(policy):
    FILE.write_text(f'window = 9000\n{policy}\n[files]\npath = "steps"')
    SettingsFile(None).write({"trigger": 5_000, "low_mark": 0.31})
    settings = load_settings({})[0]
    assert settings.policy == {"preset": "dbgpt", "trigger": 5_000, "low_mark": 0.31}
    assert (settings.window, settings.files.path) == (9_000, "steps")


def test_a_new_file_carries_the_policy_that_was_measured():
    FILE.write_text(MINE, encoding="utf-8")
    SettingsFile(Path("tuned.toml")).write({"low_mark": 0.31})
    assert load_settings({}, "tuned.toml")[1] == load_settings({})[1].model_copy(update={"low_mark": 0.31})


@pytest.mark.parametrize(
    ("text", "cause"), [("[service.web]\nport = 1\n", "DB-GPT"), ("window = = 3", "backscroll.toml")]
)
def test_a_file_that_it_cannot_update_stops_it_before_the_search(run, recording, text, cause):
    FILE.write_text(text)
    result = run("tune", recording(rounds=1), "--update", status=1)
    assert cause in result.err
    assert (result.out, FILE.read_text()) == ("", text)


def test_a_goal_out_of_reach_is_said(run, recording, short_search):
    result = run("tune", recording(rounds=16, reach=14), "--window", 3_000, "--max-misses", "0%", "--json")
    assert result.json["chosen"]["miss_rate"] == min(each["miss_rate"] for each in result.json["trials"]) > 0
    assert "no setting reached 0.0% misses" in result.err


def test_a_rate_is_a_percentage_or_a_fraction():
    assert read_rate("3%") == read_rate("0.03") == 0.03
    for unclear in ("3", "1", "-1%", "few", "nan"):
        with pytest.raises(SettingsError, match="--max-misses"):
            read_rate(unclear)
