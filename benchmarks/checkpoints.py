"""Size and speed of BackscrollSaver beside LangGraph's SQLite saver, under real agents with a scripted model.

    python benchmarks/checkpoints.py --steps 1000
    python benchmarks/checkpoints.py --steps 1000 3000 --savers backscroll

The stock saver needs about 3 GB of temporary space for 1,000 steps of create_agent, and nine times that for 3,000.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from backscroll.integrations.langgraph import BackscrollSaver

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from saver import agents

SAVERS = {"stock": SqliteSaver.from_conn_string, "backscroll": BackscrollSaver}
COLUMNS = "agent saver steps file_MB x_transcript saver_cpu_ms saver_wall_ms step_cpu_ms step_wall_ms load_cpu_ms"


def timed(saver):
    """Adds up the time inside the saver's methods, on whichever thread they run."""
    spent = Counter()

    def wrap(method):
        def call(*arguments, **options):
            cpu, wall = time.thread_time(), time.perf_counter()
            try:
                return method(*arguments, **options)
            finally:
                spent.update(cpu=time.thread_time() - cpu, wall=time.perf_counter() - wall)

        call.__wrapped__ = method  # LangGraph reads the signature.
        return call

    for name in ("put", "put_writes", "get_tuple", "get_delta_channel_history"):
        setattr(saver, name, wrap(getattr(saver, name)))
    return spent


def measure(kind, name, steps, options):
    per_turn = options.turn or steps
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "checkpoints.db"))
        with SAVERS[name](path) as saver:
            spent = timed(saver)
            agent = agents.build(kind, saver, per_turn, agents.TEXTS[options.text], options.chars)
            cpu, wall = time.process_time(), time.perf_counter()
            for first in range(0, steps, per_turn):
                # Waiting for each save keeps the stock saver's queue from filling the memory.
                messages = agent.invoke(agents.task(first), agents.CONFIG, durability="sync")["messages"]
            seconds = [spent["cpu"], spent["wall"], time.process_time() - cpu, time.perf_counter() - wall]
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        with SAVERS[name](path) as saver:
            agent, loads = agents.build(kind, saver, per_turn), []
            for _ in range(5):
                cpu = time.process_time()
                state = agent.get_state(agents.CONFIG)
                loads.append(time.process_time() - cpu)
        assert state.values["messages"] == messages
        assert sum(message.type == "tool" for message in messages) == steps
    per_step = [1000 * each / steps for each in seconds]
    return [size / 1e6, size / agents.transcript_bytes(messages), *per_step, 1000 * min(loads)]


def show(*cells):
    print(*(f"{cell:14.3f}" if isinstance(cell, float) else f"{cell:>14}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, nargs="+", default=[200], help="a step is a model call and a tool call")
    parser.add_argument("--agents", nargs="+", choices=["create_agent", "deep_agent"])
    parser.add_argument("--savers", nargs="+", choices=SAVERS, default=list(SAVERS))
    parser.add_argument("--text", choices=agents.TEXTS, default="noise", help="what the tool returns")
    parser.add_argument("--chars", type=int, default=2000, help="the length of each result")
    parser.add_argument("--turn", type=int, help="steps in each invoke; by default all")
    options = parser.parse_args()
    show(*COLUMNS.split())
    for kind in options.agents or ["create_agent", "deep_agent"]:
        rows = {}
        for steps in options.steps:
            for name in options.savers:
                rows[name, steps] = measure(kind, name, steps, options)
                show(kind, name, steps, *rows[name, steps])
        pairs = [(("backscroll", steps), ("stock", steps)) for steps in options.steps]
        pairs += [((name, steps), (name, options.steps[0])) for name in options.savers for steps in options.steps[1:]]
        for top, bottom in pairs:
            if top in rows and bottom in rows:
                labels = (a if a == b else f"{str(a)[:8]}/{b}" for a, b in zip(top, bottom, strict=True))
                show("ratio", *labels, *(a / b for a, b in zip(rows[top], rows[bottom], strict=True)))


if __name__ == "__main__":
    main()
