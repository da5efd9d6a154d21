"""How CPU time and peak memory grow as each dimension of the input doubles, for steps, search and deletion.

    python benchmarks/growth.py [--smaller 8] [--doublings 4] [--profile PHASE] [DIMENSION ...]

Each phase runs in a process of its own, on a SQLite file. "Growth" is the factor for each doubling over the last two,
so 2 is linear and 4 is quadratic. "Memory" is the most that the process grew, over the input's size as JSON. A row is
marked if its time grows by more than 2.6, or if it takes over 20 times its input beyond a fixed 20 MB.
"""

import argparse
import cProfile
import json
import logging
import multiprocessing
import os
import pstats
import random
import resource
import string
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from backscroll import Conversation, Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit import histories as h

OWNER, WINDOW = "ann", 32_000
MOST_GROWTH, MOST_MEMORY, FIXED_BYTES = 2.6, 20, 20e6
LEAST_SECONDS = 0.3  # The growth of a shorter time is mostly noise.
TASK = h.user("Find out which orders were late, and why.")
VOCABULARY = ["".join(random.Random(n).choices(string.ascii_lowercase, k=6)) for n in range(5_000)]
_shared = {}  # A forked process gets the input from here, without a copy.


def log(size, separator="\n"):
    rows = (
        f"12:00:{n % 60:02} INFO order_{random.getrandbits(32)} shipped to depot {n % 9}" for n in range(size // 50)
    )
    return separator.join(rows)


def prose(size):
    return "\n".join(f"Always check {' '.join(random.choices(VOCABULARY, k=12))}." for _ in range(size // 100))


def records(size):
    rows = [{"id": f"order_{random.getrandbits(32)}", "depot": n % 9, "late": not n % 7} for n in range(size // 55)]
    return json.dumps({"orders": rows})


def words(count):
    return "\n".join(" ".join(f"w{random.getrandbits(40):x}" for _ in range(10)) for _ in range(count // 10))


def with_result(text):
    return [[TASK, *h.round_("chat", 0, text)]], []


def rounds(count):
    return [[TASK, *(item for n in range(count) for item in h.round_("chat", n, log(1_000)))]], []


def turns(count):
    return [[item for _ in range(count) for item in (h.user(prose(200)), h.reply("chat", prose(200)))] + [TASK]], []


def conversations(count):
    return [[h.user(prose(200)), h.reply("chat", prose(200)), TASK] for _ in range(count)], []


def tools(count):
    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "Which one."}}}
    functions = ({"name": f"tool_{n}", "description": prose(200), "parameters": schema} for n in range(count))
    return with_result(log(1_000))[0], [{"type": "function", "function": each} for each in functions]


# The largest size of each, its unit, and how to make the histories and the tools of that size.
DIMENSIONS = {
    "result": (32_000_000, "bytes", lambda size: with_result(log(size))),
    "json": (32_000_000, "bytes", lambda size: with_result(records(size))),
    "line": (16_000_000, "bytes", lambda size: with_result(log(size, " "))),
    "message": (8_000_000, "bytes", lambda size: ([[h.user(prose(size))]], [])),
    "words": (1_000_000, "distinct words", lambda count: with_result(words(count))),
    "rounds": (8_000, "rounds", rounds),
    "turns": (8_000, "user's turns", turns),
    "conversations": (3_200, "conversations", conversations),
    "tools": (4_000, "tools", tools),
}


def steps(store, histories, tools):
    """Each history is sent. The last then gets a question, enough work for a compaction, and another question."""
    for number, history in enumerate(histories):
        with Conversation(f"c{number}", store=store, owner=OWNER, window=WINDOW) as chat:
            offered, items = [*tools, *chat.tools(include=["tool_search"] if tools else [])], list(history)
            question = [h.reply("chat", "I have read it."), h.user("Which order was late?")]
            work = [h.round_("chat", -n, log(12_000)) for n in range(1, 8)]
            for added in [[], question, *work, question] if history is histories[-1] else [[]]:
                items += added
                chat.prepare(h.request("chat", items, tools=offered))


def search(store, histories, tools):
    with Conversation(f"c{len(histories) - 1}", store=store, owner=OWNER) as chat:
        for mode, query in (("ranked", "which order was late"), ("literal", "depot 8"), ("regex", r"order_\d+7 ")):
            answer = chat.run_tool("history_search", {"query": query, "mode": mode, "scope": "owner"})
            assert not answer.startswith("Error"), answer
        chat.run_tool("history_read", {"ref": "m1-m3"})


def deletion(store, histories, tools):
    with Store(store) as opened:
        opened.forget("c0:m1", owner=OWNER)
        opened.delete(owner=OWNER)
        assert not opened.conversations()


PHASES = {"steps": steps, "search": search, "deletion": deletion}


def spent():
    """CPU seconds, and the peak of memory in bytes, which a forked process counts from its own start."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return sum(os.times()[:4]), peak * (1 if sys.platform == "darwin" else 1_024)


def timed(phase, store, profiles):
    before = spent()
    if profiles:
        with cProfile.Profile() as profile:
            PHASES[phase](store, *_shared["input"])
        pstats.Stats(profile).sort_stats("cumulative").print_stats(40)
    else:
        PHASES[phase](store, *_shared["input"])
    return [after - start for after, start in zip(spent(), before, strict=True)]


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def measure(dimension, size, profiled):
    random.seed(1)
    _shared["input"] = made = DIMENSIONS[dimension][2](size)
    with tempfile.TemporaryDirectory() as folder:
        figures = {phase: forked(timed, phase, f"{folder}/s.db", phase == profiled) for phase in PHASES}
    return len(json.dumps(made)), figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dimensions", nargs="*", help=", ".join(DIMENSIONS))
    parser.add_argument("--smaller", type=int, default=1, help="divide every size by this")
    parser.add_argument("--doublings", type=int, default=4, choices=range(2, 9))
    parser.add_argument("--profile", choices=PHASES, help="profile this phase at the largest size")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:  # What is loaded on first use is not part of any figure.
        for phase in PHASES.values():
            phase(f"{folder}/s.db", *with_result(log(1_000)))
    for dimension in given.dimensions or DIMENSIONS:
        largest, unit, _ = DIMENSIONS[dimension]
        sizes = [largest // given.smaller >> halvings for halvings in range(given.doublings, -1, -1)]
        runs = [forked(measure, dimension, size, given.profile if size == sizes[-1] else None) for size in sizes]
        input_bytes = runs[-1][0]
        print(f"{dimension}: {sizes[0]:,} to {sizes[-1]:,} {unit}, at most {input_bytes / 1e6:.1f} MB")
        for phase in PHASES:
            seconds, peaks = zip(*(figures[phase] for _, figures in runs), strict=True)
            growth = (seconds[-1] / max(seconds[-3], 0.01)) ** 0.5
            is_steep = seconds[-1] > LEAST_SECONDS and growth > MOST_GROWTH
            is_large = peaks[-1] > FIXED_BYTES + MOST_MEMORY * input_bytes
            print(
                f"  {phase:8} seconds {''.join(f'{each:7.2f}' for each in seconds)}  growth {growth:.1f}"
                f"   MB {''.join(f'{each / 1e6:6.0f}' for each in peaks)}  memory {peaks[-1] / input_bytes:4.1f}x"
                f"{'  STEEP' * is_steep}{'  LARGE' * is_large}",
                flush=True,
            )


if __name__ == "__main__":
    main()
