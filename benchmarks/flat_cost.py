"""CPU per step, store size, resuming, memory, search and import time, beside Deep Agents in one run.

    python benchmarks/flat_cost.py [--steps 3000] [--long 10000] [--skip-peer]

The history is real text: the Python standard library, cut into results of 2-4 KB with one of 100 KB every 50 steps.
"""

import argparse
import functools
import gc
import itertools
import json
import logging
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

WINDOW, ALLOWANCE = 128_000, 4_096
TASK = {"role": "user", "content": "Audit the library. Never change a file."}
# Means are taken over this many steps, so that each has several compactions in it.
SPAN = 400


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


def run_backscroll(store: Path, steps: int) -> tuple[list[float], list[dict[str, Any]]]:
    """A step is fitting the request and learning from its usage."""
    from backscroll import Conversation

    used, times, messages = [0], [], [TASK]
    with Conversation(
        "run", store=store, window=WINDOW, on_event=lambda e: used.append(e.get("used", used[-1]))
    ) as chat:
        for items in itertools.islice(rounds(), steps):
            messages += items
            started = time.process_time()
            chat.call(lambda _: {"usage": {"prompt_tokens": used[-1]}}, request(messages))
            times.append(time.process_time() - started)
    return times, messages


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
        queries = {"literal": "Never change a file", "regex": r"Never \w+ a file\.$", "ranked": "never audit library"}
        return {
            mode: timed(lambda: chat.run_tool("history_search", {"query": query, "mode": mode}))  # noqa: B023
            for mode, query in queries.items()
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
chat.prepare(request([*chat.history(), {"role": "user", "content": "Go on."}]))
print(time.process_time() - started)
"""


def around(times: list[float], step: int) -> float:
    return statistics.mean(times[max(0, step - SPAN) : step]) * 1_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=3_000)
    parser.add_argument("--long", type=int, default=10_000)
    parser.add_argument("--skip-peer", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        times, messages = run_backscroll(folder / "ours.db", options.steps)
        transcript = len(json.dumps(messages))
        long_times, _ = run_backscroll(folder / "long.db", max(options.long, options.steps))
        ours = {
            "ms of CPU per step": (around(times, options.steps) + around(long_times, options.steps)) / 2,
            "store / transcript": (folder / "ours.db").stat().st_size / transcript,
            "seconds to resume": in_new_process(RESUME, folder / "ours.db"),
            "seconds to import": in_new_process(IMPORT, "import backscroll"),
            "... with the engine": in_new_process(IMPORT, "from backscroll import Conversation, wrap"),
        }
        print(f"{options.steps:,} steps, {transcript / 1e6:.1f} MB of transcript")
        if options.skip_peer:
            for measure, value in ours.items():
                print(f"{measure:<22}{value:>10.3f}")
        else:
            import deep_agents_peer as peer

            peer_times = peer.run(folder, options.steps)
            theirs = [
                around(peer_times, options.steps),
                (folder / "peer.db").stat().st_size / transcript,
                in_new_process(peer.RESUME, folder),
                in_new_process(IMPORT, "import deepagents"),
                in_new_process(IMPORT, "from deepagents import create_deep_agent"),
            ]
            print(f"{'':<22}{'Backscroll':>10}{'Deep Agents':>13}{'ratio':>8}")
            for (measure, value), other in zip(ours.items(), theirs, strict=True):
                print(f"{measure:<22}{value:>10.3f}{other:>13.3f}{value / other:>8.3f}")
        early, late = around(long_times, 500 + SPAN // 2), around(long_times, options.long)
        print(f"step {options.long:,} / step 500: {late:.2f} ms / {early:.2f} ms = {late / early:.2f}")
        grown, evicted = memory_growth(folder / "memory.db")
        print(f"memory gained while {evicted / 1e6:.1f} MB was evicted: {grown / 1e6:.2f} MB")
        print("seconds to search 50 MB:", {mode: round(s, 2) for mode, s in search_times(folder / "big.db").items()})


if __name__ == "__main__":
    main()
