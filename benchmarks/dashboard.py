"""What alerts add to a step, and how quickly the dashboard answers on a long conversation.

    python benchmarks/dashboard.py --steps 1000 10000

The model is scripted: each step reads one file of 2,000 characters, in a window of 128,000 tokens.
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx2

from backscroll import Conversation
from backscroll.dashboard.app import Dashboard
from backscroll.dashboard.guard import Access

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit import histories as h
from kit.inside import session_of


class Run:
    def __init__(self, store):
        self.chat = Conversation("long", store=store, window=128_000, on_event=self.hear)
        self.request = h.request("chat", [h.user("Audit the code.")], model="gpt-5", tools=self.chat.tools())
        self.used = self.cached = 0
        self.steps, self.alerts = [], []
        monitor = session_of(self.chat).monitor
        stepped = monitor.stepped
        monitor.stepped = lambda *given, **named: self.alerts.append(cpu(lambda: stepped(*given, **named))) or []

    def hear(self, event):
        if event["type"] == "context.status":
            self.cached, self.used = 0 if event["compact_layer"] else self.used, event["used"]

    def answer(self, _):
        return {"usage": {"prompt_tokens": self.used, "prompt_tokens_details": {"cached_tokens": self.cached}}}

    def step(self):
        self.steps.append(cpu(lambda: self.chat.call(self.answer, self.request)))
        self.request["messages"] += h.round_("chat", len(self.steps))


def cpu(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1_000


def measure(steps, store):
    run = Run(store)
    for _ in range(steps):
        run.step()
    step, alerts = statistics.fmean(run.steps), statistics.fmean(run.alerts)
    print(f"\n{steps:,} steps: a mean step takes {step:.2f} ms of CPU, alerts {alerts:.3f} ms ({alerts / step:.1%})")
    dashboard = Dashboard(store, 0, Access(token := "a-token-for-the-benchmark"))
    server = threading.Thread(target=dashboard.run, daemon=True)
    server.start()
    bearer = {"authorization": f"Bearer {token}"}
    pages = {
        "overview": "api/overview",
        "conversation": "api/conversation?id=long&span=300",
        "all steps": "api/conversation?id=long",
        "last step": f"api/step?id=long&step={steps}",
        "reference": "api/reference?id=long&ref=m3",
        "search": "api/search?id=long&q=file_1.py",
        "find in step": f"api/step?id=long&step={steps}&find=file_1.py",
        "rare text": "api/trail?id=long&find=file_1.py",
        "common text": "api/trail?id=long&find=cache",
        "metrics": "metrics",
    }
    print(f"{'ms of CPU':<14}{'first':>8}{'after a step':>14}")
    with httpx2.Client(base_url=dashboard.url, trust_env=False, timeout=120, headers=bearer) as client:
        client.get("")
        for name, address in pages.items():
            times = []
            for _ in range(6):
                times.append(cpu(lambda address=address: client.get(address).raise_for_status()))
                run.step()
            print(f"{name:<14}{times[0]:>8.0f}{statistics.median(times[1:]):>14.0f}")
    dashboard.stop()
    server.join()
    run.chat.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--keep", type=Path, help="A folder to leave the stores in.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for count in options.steps:
            measure(count, str(Path(options.keep or folder, f"steps-{count}.db")))
