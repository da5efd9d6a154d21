"""Bill, misses and the user's words kept, for Backscroll and its peers, on recorded runs.

    pip install tiktoken deepagents cliffcompaction pydantic-ai-harness
    python benchmarks/quality.py RUN.json... --window 32000 [--managers default lean deepagents]

Each file is one request body that holds a whole history.
"""

import argparse
import logging
import warnings
from collections import Counter

import judge
import peers
from backscroll import Conversation


def backscroll(policy, errors):
    def manager(provider):
        def measure(event):
            if event["type"] == "usage":
                errors.append(abs(event["counted"] / event["input_tokens"] - 1))

        chat = Conversation("run", store=":memory:", window=provider.window, policy=policy, on_event=measure)
        return lambda request: chat.call(provider, request)

    return manager


PEERS = {
    "deepagents": peers.deepagents,
    "langchain": peers.langchain_summary,
    "pydantic-ai": peers.pydantic_tiered,
    "cliff": peers.cliff,
    "drop-old": peers.drop_old,
    "masking": peers.masking,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--window", type=int, default=32_000)
    parser.add_argument(
        "--managers", nargs="+", choices=["default", "lean", *PEERS], default=["default", "lean", *PEERS]
    )
    options = parser.parse_args()
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    print("manager      steps  bill/step  misses  user words  failed  invalid  overflows  count within 3%")
    for name in options.managers:
        errors = []
        manager = PEERS.get(name) or backscroll(name, errors)
        total = sum((judge.replay(path, manager, options.window) for path in options.files), Counter())
        close = f"{sum(error <= 0.03 for error in errors) / len(errors):.1%}" if errors else "-"
        print(
            f"{name:<12}{total['steps']:>6}{total['bill'] / total['steps']:>11,.0f}"
            f"{total['missed'] / max(1, total['needy']):>8.1%}{total['kept'] / max(1, total['said']):>12.1%}"
            f"{total['failed']:>8}{total['invalid']:>9}{total['overflows']:>11}{close:>17}",
            flush=True,
        )


if __name__ == "__main__":
    main()
