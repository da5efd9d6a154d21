"""How much longer any step takes with a summariser that needs five seconds than with none."""

import itertools
import logging
import time

import flat_cost
from backscroll import Conversation


def step_times(**options):
    times, messages, events = [], [flat_cost.TASK], []
    with Conversation("run", store=":memory:", window=32_000, on_event=events.append, **options) as chat:
        for items in itertools.islice(flat_cost.rounds(), 150):
            messages += items
            started = time.perf_counter()
            chat.prepare(flat_cost.request(messages))
            times.append(time.perf_counter() - started)
            time.sleep(0.1)  # The model's turn.
    return times, sum("layer3" in event["layers"] for event in events if event["type"] == "compaction.after")


logging.disable(logging.WARNING)
without, _ = step_times()
slow, entered = step_times(summarizer=lambda _: time.sleep(5) or "The modules were read.")
print(f"compactions with a summary: {entered}; slowest step {max(slow):.3f} s, against {max(without):.3f} s without")
print(f"the most that any step gained: {max(a - b for a, b in zip(slow, without, strict=True)):.3f} s")
