"""CPU per step, store size, resuming, memory, search and import time, beside Deep Agents in one run.

    python benchmarks/flat_cost.py [--steps 3000] [--long 10000] [--skip-peer]

The history is real text: the Python standard library, cut into results of 2-4 KB with one of 100 KB every 50 steps.
"""

import argparse
import contextlib
import functools
import gc
import itertools
import json
import logging
import multiprocessing
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

WINDOW, ALLOWANCE = 128_000, 4_096
TASK = {"role": "user", "content": "Audit the library. Never change a file."}
# Means are taken over this many steps, so that each has several compactions in it.
SPAN = 400
TURN = 25


@functools.cache
def library_text() -> str:
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(
        [*library.glob("*.py"), *(path for path in library.glob("*/*.py") if "site-" not in path.parent.name)]
    )
    return "".join(path.read_text("ascii", "ignore") for path in paths)


def rounds() -> Iterator[list[dict[str, Any]]]:
    text, rng, at = library_text(), random.Random(0), 0
    for step in itertools.count(1):
        size = 100_000 if step % 50 == 0 else rng.randint(2_000, 4_000)
        at = at if at + size < len(text) else 0
        function = {"name": "read_file", "arguments": json.dumps({"path": f"lib/module_{step}.py"})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        yield [
            {"role": "assistant", "content": f"Reading module {step}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": text[at : at + size]},
        ]
        at += size


def request(messages: list[dict[str, Any]]) -> dict[str, Any]:
    return {"model": "benchmark", "max_tokens": ALLOWANCE, "messages": messages}


def steps_of(store: Path) -> Generator[float, None, None]:
    """The CPU seconds of each step: fitting the request and learning from its usage."""
    from backscroll import Conversation

    used, messages = [0], [TASK]
    with Conversation(
        "run", store=store, window=WINDOW, on_event=lambda e: used.append(e.get("used", used[-1]))
    ) as chat:
        tools = {"tools": chat.tools()}  # Deep Agents too can read a large result back, and so sends only a preview.
        for items in rounds():
            messages += items
            started = time.process_time()
            chat.call(lambda _: {"usage": {"prompt_tokens": used[-1]}}, request(messages) | tools)
            yield time.process_time() - started


def serve_steps(store: Path, pipe: Connection) -> None:
    logging.disable(logging.WARNING)
    with contextlib.closing(steps_of(store)) as steps:
        while count := pipe.recv():
            pipe.send(list(itertools.islice(steps, count)))


class Run:
    """Our run, in a process of its own so that no other's garbage is collected on its time."""

    def __init__(self, store: Path) -> None:
        self.times: list[float] = []
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=serve_steps, args=(store, theirs), daemon=True
        )
        self._process.start()

    def advance(self, steps: int) -> None:
        if steps > 0:
            self._pipe.send(steps)
            self.times += self._pipe.recv()

    def in_turns_with(self, steps: int) -> Iterator[list[dict[str, Any]]]:
        """The rounds for a peer. A machine's speed drifts, so the two runs take turns."""
        for step, items in enumerate(itertools.islice(rounds(), steps)):
            if step % TURN == 0:
                self.advance(min(TURN, steps - step))
            yield items

    def close(self) -> None:
        self._pipe.send(0)
        self._process.join()


def late_and_early(folder: Path, steps: int) -> tuple[float, float]:
    """Milliseconds per step at the end of a long run and around step 500 of another, taken in turns."""
    late, early = Run(folder / "late.db"), Run(folder / "early.db")
    late.advance(steps - SPAN)
    early.advance(500 - SPAN // 2)
    for _, run in itertools.product(range(SPAN // TURN), (late, early)):
        run.advance(TURN)
    late.close()
    early.close()
    return last_mean(late.times), last_mean(early.times)


def memory_growth(store: Path) -> tuple[int, int]:
    """The bytes that we gain, and the text that is evicted, from step 500 to 1,500."""
    from backscroll import Conversation

    history = list(itertools.islice(rounds(), 1_500))
    messages, sizes = [TASK], []
    with Conversation("run", store=store, window=WINDOW) as chat:
        tracemalloc.start()
        for step, items in enumerate(history, 1):
            messages += items
            chat.prepare(request(messages))
            if step in (500, 1_500):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    return sizes[1] - sizes[0], len(json.dumps(history[500:]))


def search_times(store: Path) -> dict[str, float]:
    """The worst case, where all 50 MB must be read."""
    from backscroll import Conversation

    messages, size = [TASK], 0
    with Conversation("run", store=store, window=WINDOW) as chat:
        for step, items in enumerate(rounds()):
            messages += items
            size += len(items[1]["content"])
            if step % 100 == 0 or size > 50e6:
                chat.prepare(request(messages))
            if size > 50e6:
                break
        queries = {
            "literal": "Never change a file",
            "regex": r"Never \w+ a file\.$",
            "regex without plain words": r"[N]\w+ [c]\w+ [a] [f]\w+\.$",
            "ranked at first, which indexes": "never audit library",
            "ranked": "never audit library",
        }
        return {
            kind: timed(lambda: chat.run_tool("history_search", {"query": query, "mode": kind.split()[0]}))  # noqa: B023
            for kind, query in queries.items()
        }


def timed(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def in_new_process(code: str, *arguments: object) -> float:
    """The CPU seconds that the code prints: the best of three."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    runs = (subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parent) for _ in range(3))
    return min(float(run.stdout) for run in runs)


IMPORT = "import sys, time; t = time.process_time(); exec(sys.argv[1]); print(time.process_time() - t)"
RESUME = """
import json, sys, time
from backscroll import Conversation
from flat_cost import WINDOW, request
started = time.process_time()
chat = Conversation("run", store=sys.argv[1], window=WINDOW)
chat.prepare(request([*chat.history(), {"role": "user", "content": "Go on."}]) | {"tools": chat.tools()})
print(time.process_time() - started)
"""


def last_mean(times: list[float]) -> float:
    return statistics.mean(times[-SPAN:]) * 1_000


def compare(folder: Path, steps: int, *, with_peer: bool) -> None:
    run, transcript = Run(folder / "ours.db"), len(json.dumps([TASK, *itertools.islice(rounds(), steps)]))
    if with_peer:
        import deep_agents_peer as peer

        peer_times = peer.run(folder, run.in_turns_with(steps), steps)
    run.advance(steps - len(run.times))
    run.close()
    ours = {
        "ms of CPU per step": last_mean(run.times),
        "store / transcript": (folder / "ours.db").stat().st_size / transcript,
        "seconds to resume": in_new_process(RESUME, folder / "ours.db"),
        "seconds to import": in_new_process(IMPORT, "import backscroll"),
        "... with the engine": in_new_process(IMPORT, "from backscroll import Conversation, wrap"),
    }
    print(f"{steps:,} steps, {transcript / 1e6:.1f} MB of transcript")
    if not with_peer:
        for measure, value in ours.items():
            print(f"{measure:<22}{value:>10.3f}")
        return
    theirs = [
        last_mean(peer_times),
        (folder / "peer.db").stat().st_size / transcript,
        in_new_process(peer.RESUME, folder),
        in_new_process(IMPORT, "import deepagents"),
        in_new_process(IMPORT, "from deepagents import create_deep_agent"),
    ]
    print(f"{'':<22}{'Backscroll':>10}{'Deep Agents':>13}{'ratio':>8}")
    for (measure, value), other in zip(ours.items(), theirs, strict=True):
        print(f"{measure:<22}{value:>10.3f}{other:>13.3f}{value / other:>8.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=3_000)
    parser.add_argument("--long", type=int, default=10_000)
    parser.add_argument("--skip-peer", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare(folder, options.steps, with_peer=not options.skip_peer)
        late, early = late_and_early(folder, options.long)
        print(f"step {options.long:,} / step 500: {late:.2f} ms / {early:.2f} ms = {late / early:.2f}")
        grown, evicted = memory_growth(folder / "memory.db")
        print(f"memory gained while {evicted / 1e6:.1f} MB was evicted: {grown / 1e6:.2f} MB")
        print("seconds to search 50 MB:", {mode: round(s, 2) for mode, s in search_times(folder / "big.db").items()})


if __name__ == "__main__":
    main()
