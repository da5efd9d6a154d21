"""What `backscroll serve` adds to a call, beside CliffCompaction's proxy, and how it behaves under load.

    uv pip install cliffcompaction
    python benchmarks/proxy.py
    python benchmarks/proxy.py --against ../older/src    # beside another version of Backscroll instead

Everything runs on loopback against an upstream that answers at once. It reads /proc, so it needs Linux.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Without this folder, so that `proxy` is the tests' package and not this file.
sys.path.remove(str(Path(__file__).resolve().parent))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit import histories
from proxy import rig

WINDOW = 128_000
CHAT = rig.PATHS["chat"]
TICK = 0.01
WARM_UP = 3


class Upstream(rig.Upstream):
    def __init__(self):
        super().__init__(self._answer)
        self.streaming, self.reply = threading.Event(), histories.reply("chat", "Done.")

    def _answer(self, call):
        self.calls.clear()
        if "x-ticks" not in call.headers:
            choices = [{"message": self.reply, "finish_reason": "tool_calls"}]
            return call.reply({"choices": choices, "usage": {"prompt_tokens": len(call.data) // 4}})
        call.open_stream()
        while self.streaming.is_set():
            call.chunk(rig.event({"choices": [{"delta": {"content": "."}}]}))
            time.sleep(TICK)
        return call.chunk(b"")


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=300))


def post(connection, data):
    started = time.perf_counter()
    connection.request("POST", CHAT, data, {"content-type": "application/json", "authorization": "Bearer k"})
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, body
    return time.perf_counter() - started


def body_of(items):
    return json.dumps(histories.request("chat", items, tools=rig.tools("chat", "history_read"))).encode()


def history_of(size, task):
    return rig.long_history("chat", size // len(json.dumps(histories.round_("chat", 0))), task)


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def resident_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@contextlib.contextmanager
def cliff(upstream):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = [sys.executable, "-m", "cliffcompaction", "serve", "--port", port, "--threshold", int(WINDOW * 0.85)]
    line += ["--openai-upstream", upstream.url, "--anthropic-upstream", upstream.url]
    with subprocess.Popen(list(map(str, line)), stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            else:
                sys.exit("CliffCompaction did not start; is it installed?")
            process.url = f"http://127.0.0.1:{port}"
            yield process
        finally:
            process.terminate()


def latency(upstream, proxies, size, steps):
    """An agent's history grows by a round at each step, and each step goes every way in turn."""
    items, urls = history_of(size, f"A task of {size} bytes."), {name: each.url for name, each in proxies.items()}
    with contextlib.ExitStack() as stack:
        ways = {name: stack.enter_context(connect(url)) for name, url in (urls | {"direct": upstream.url}).items()}
        times, cpu = {name: [] for name in ways}, {name: [] for name in proxies}
        for step in range(WARM_UP + steps):
            items += histories.round_("chat", 10**6 + step, histories.filler(200, step))
            data, upstream.reply = body_of(items), histories.round_("chat", 10**6 + step + 1)[0]
            for name, connection in ways.items():
                before = cpu_seconds(proxies[name]) if name in proxies else 0
                times[name].append(post(connection, data))
                if name in proxies:
                    cpu[name].append(cpu_seconds(proxies[name]) - before)
    medians = {name: statistics.median(each[WARM_UP:]) for name, each in times.items()}
    added = {name: medians[name] - medians["direct"] for name in proxies}
    for name in proxies:
        figures = (added[name], statistics.median(cpu[name][WARM_UP:]), times[name][0])
        print(
            f"{size:>9,} bytes  {name:10}",
            "added {:5.1f} ms  CPU {:5.1f} ms  first request {:5.0f} ms".format(*(1e3 * f for f in figures)),
        )
    print(f"{size:>9,} bytes  ratio of added latency {added['backscroll'] / added['other']:.2f}")


def stall(upstream, proxy, size):
    """The longest silence in a stream while a large history that the proxy has never seen is fitted."""
    data, ticks = body_of(history_of(size, "A very long task.")), []
    with connect(proxy.url) as streaming, connect(proxy.url) as large, ThreadPoolExecutor() as pool:
        upstream.streaming.set()
        streaming.request("POST", CHAT, body_of([histories.user("Tick.")]), {"x-ticks": "1"})
        response = streaming.getresponse()
        taken = pool.submit(post, large, data)
        taken.add_done_callback(lambda _: upstream.streaming.clear())
        while response.read1():
            ticks.append(time.perf_counter())
    gap = max(later - earlier for earlier, later in itertools.pairwise(ticks))
    print(f"{len(data):,} new bytes took {taken.result():.1f} s; another stream's longest gap was {gap * 1e3:.0f} ms")


def memory(proxy, conversations):
    items, sizes = history_of(50_000, "")[1:], []
    with connect(proxy.url) as connection:
        for number in range(1, conversations + 1):
            post(connection, body_of([histories.user(f"Task {number}."), *items]))
            if number % (conversations // 4) == 0:
                sizes.append(f"{resident_megabytes(proxy):.0f} MB after {number:,}")
    print("resident memory, with conversations of 50 KB:", ", ".join(sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--against", metavar="SRC", help="the src folder of another version")
    parser.add_argument("--latency-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        serve = ["serve", "--upstream", upstream.url, "--window", WINDOW, "--store"]
        other = cliff(upstream)
        if arguments.against:
            other = rig.command(*serve, f"{folder}/other.db", env=os.environ | {"PYTHONPATH": arguments.against})
        serve.append(f"{folder}/store.db")
        with rig.command(*serve) as ours, other as theirs:
            for size in (100_000, 2_000_000):
                latency(upstream, {"backscroll": ours, "other": theirs}, size, arguments.steps)
        if not arguments.latency_only:
            with rig.command(*serve) as ours:
                memory(ours, 1_000)
                stall(upstream, ours, 20_000_000)


if __name__ == "__main__":
    main()
