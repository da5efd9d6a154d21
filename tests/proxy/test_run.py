"""`backscroll run`. Every run here names a mock upstream for each provider, so none can reach a real one."""

import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from backscroll.proxy import base_urls
from backscroll.reports.account import account_of
from backscroll.store import open_store
from kit import histories
from proxy import rig

RUN = [sys.executable, "-m", "backscroll", "run"]
# It posts each [variable, path, body] that it reads, and prints the statuses.
CLIENT = """
import json, os, sys, urllib.request
for name, path, body in json.load(sys.stdin):
    request = urllib.request.Request(os.environ[name] + path, json.dumps(body).encode())
    print(urllib.request.urlopen(request).status)
sys.exit(3)
"""
# It names each signal that it gets. A line of input makes it stop itself, as full-screen programs do on Ctrl-Z.
SIGNALLED = """
import os, signal, sys, urllib.request
for number in (signal.SIGINT, signal.SIGCONT, signal.SIGUSR1):
    signal.signal(number, lambda number, _: os.write(1, f"<{signal.Signals(number).name}>".encode()))
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/batches", b"{}")
print("ready", all(map(os.isatty, range(3))), os.getppid(), flush=True)
for _ in sys.stdin:
    signal.raise_signal(signal.SIGSTOP)
"""


@pytest.fixture
def environment(upstream, store, tmp_path):
    url = upstream.url
    return {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "BACKSCROLL_STORE": store,
        "BACKSCROLL_WINDOW": "16000",
        "OPENAI_BASE_URL": f"{url}/openai",
        "ANTHROPIC_BASE_URL": f"{url}/claude",
        "GOOGLE_GEMINI_BASE_URL": f"{url}/google",
        "OLLAMA_HOST": url.removeprefix("http://"),
    }


def run(environment, *arguments, posts=()):
    how = {"env": environment, "cwd": environment["HOME"], "timeout": rig.PATIENCE}
    return subprocess.run([*RUN, *arguments], input=json.dumps(posts), capture_output=True, text=True, **how)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--shadow"]])
def test_each_format_goes_where_it_went_before_and_the_run_is_accounted_for(environment, upstream, store, options):
    long = histories.request("chat", rig.long_history("chat", 40))
    posts = [
        ["OPENAI_BASE_URL", "/chat/completions?api-version=1", long],
        ["ANTHROPIC_BASE_URL", "/v1/messages", histories.request("anthropic", [histories.user("Hello.")])],
        ["GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "Hi."}]}]}],
        ["OLLAMA_HOST", "/api/chat", {"model": "m", "stream": False, "messages": [histories.user("Hey.")]}],
    ]
    done = run(environment, *options, sys.executable, "-c", CLIENT, posts=posts)
    assert (done.returncode, done.stdout) == (3, "200\n" * 4), done.stderr
    bases = ("/openai", "/claude", "/google", "")
    assert [call.url.raw_path.decode() for call in upstream.calls] == [
        base + post[1] for base, post in zip(bases, posts, strict=True)
    ]
    assert (json.loads(upstream.calls[0].content) == long) == bool(options)
    with closing(open_store(store)) as opened:
        names = sorted(each.name for each in opened.conversations())
        account = account_of(opened, names)
    assert account.steps == 4
    assert "\n".join(account.lines()) in done.stderr
    assert done.stderr.endswith(f"backscroll ui {' '.join(names)}\n")


@pytest.mark.slow
def test_a_command_that_is_missing_or_makes_no_call_is_told_plainly(environment):
    missing = run(environment, "--", "no-such-command")
    assert (missing.returncode, "cannot run no-such-command" in missing.stderr) == (127, True)
    silent = run(environment, "--", "sh", "-c", "kill -PIPE $$")
    assert (silent.returncode, silent.stdout) == (-signal.SIGPIPE, "")
    assert "no request came" in silent.stderr


@pytest.mark.slow
def test_under_a_shell_the_command_has_the_terminal_and_gets_each_signal_once(environment, stack, tmp_path):
    (tmp_path / "program.py").write_text(SIGNALLED)
    ours, theirs = pty.openpty()
    stack.callback(os.close, ours)
    # A new session takes the first terminal that it opens for its own.
    line = ["sh", "-c", f"exec bash --norc -i <>{os.ttyname(theirs)} >&0 2>&0"]
    shell = stack.enter_context(subprocess.Popen(line, env=environment, cwd=tmp_path, start_new_session=True))
    stack.callback(shell.send_signal, signal.SIGHUP)
    stack.callback(os.close, theirs)
    screen = ""

    def after(keys, expected):
        nonlocal screen
        start = len(screen)
        os.write(ours, keys.encode())
        while not (found := re.search(expected, screen[start:])):
            assert select.select([ours], [], [], rig.PATIENCE)[0], screen
            screen += os.read(ours, 4_096).decode()
        return found

    runner = int(after(shlex.join([*RUN, "--", sys.executable, "program.py"]) + "\n", r"ready True (\d+)\s")[1])
    after("\x03", "<SIGINT>")
    os.kill(runner, signal.SIGUSR1)
    after("", "<SIGUSR1>")
    assert screen.count("<SIGINT>") == 1
    os.kill(runner, signal.SIGINT)
    after("", "<SIGINT>")
    for stop in ("\x1a", "stop\n"):
        after(stop, "Stopped")
        after("fg\n", "<SIGCONT>")
    assert "history.unmanaged" not in screen
    os.kill(runner, signal.SIGTERM)
    after("", "(?s)history.unmanaged.*none was a model call.*Terminated")
    after("echo status $?\n", "status 143")


def test_only_the_variables_that_are_in_use_are_redirected():
    found = base_urls.upstreams({"OPENAI_API_BASE": "http://gateway/v1", "ANTHROPIC_BASE_URL": ""}, ["OLLAMA_HOST"])
    assert found == {
        "OPENAI_API_BASE": "http://gateway/v1",
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"], "https://api.anthropic.com"),
        "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    }


def test_what_a_dotenv_file_sets_is_found(tmp_path):
    text = "\ufeffexport OLLAMA_HOST = box\r\n# OPENAI_BASE_URL=x\nANTHROPIC_BASE_URL=''\nKEY=1\nOPENAI_API_BASE=\"http://x\""
    (tmp_path / ".env").write_text(text, "utf-8")
    assert base_urls.set_in(tmp_path / ".env") == ["OLLAMA_HOST", "OPENAI_API_BASE"]
    assert base_urls.set_in(tmp_path) == []


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("box", "http://box:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:9/path", "http://[::1]:9/path"),
        ("https://box", "https://box"),
    ],
)
def test_ollamas_short_forms(given, url):
    assert base_urls.upstreams({"OLLAMA_HOST": given})["OLLAMA_HOST"] == url


def test_a_credential_in_a_url_stays_with_the_program_and_a_web_proxy_is_passed_by():
    url = "https://ann:secret@gateway/llm?version=2"
    assert base_urls.moved(url, "http://127.0.0.1:9") == "http://ann:secret@127.0.0.1:9/llm?version=2"
    assert base_urls.without_credential(url) == "https://gateway/llm?version=2"
    assert base_urls.past_web_proxy({"NO_PROXY": "inner"}, "127.0.0.1") == {}
    variables = base_urls.past_web_proxy({"HTTP_PROXY": "http://web", "NO_PROXY": "inner"}, "127.0.0.1")
    assert variables == {"no_proxy": "inner,127.0.0.1", "NO_PROXY": "inner,127.0.0.1"}
