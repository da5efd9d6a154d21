"""Whether automatic recall brings the current value of a fact that was changed, corrected, retracted or dated.

    python benchmarks/changed_facts.py {tuning,held_out} [--embedder local] [--missed]

Each language has one owner, with 300 unrelated conversations and those of its facts. Each question opens a new
conversation, and no model or profile helps. The data in benchmarks/facts is model-labelled. Its columns are the
language, the kind, the text that marks the outdated value, that of the current one, the question, and then the
conversations, each as "days ago: user / assistant / ...". A retraction counts as the current value.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from backscroll import Conversation, Store

NOW = datetime.now(UTC)


def rows(name):
    lines = (Path(__file__).with_name("facts") / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.split(" | ") for line in lines if not line.startswith("#")]


def conversations(language, cases):
    """Each as its age in days and its turns."""
    (_, topics), *exchanges = (row[1:] for row in rows("unrelated") if row[0] == language)
    rng = random.Random(0)
    for topic in topics.split(", "):
        yield from ((rng.uniform(0.1, 365), turns.replace("{}", topic)) for (turns,) in exchanges)
    for case in cases:
        yield from ((int(days), turns) for days, turns in (each.split(": ", 1) for each in case[5:]))


def recalled(question, options):
    question = re.sub(r"\{date:(\d+)\}", lambda days: f"{NOW - timedelta(int(days[1])):%d %B %Y}", question)
    with Conversation("asking", temporary=True, **options) as chat:
        body = chat.prepare({"model": "gpt-4o", "messages": [{"role": "user", "content": question}]})
    note = json.dumps(body, ensure_ascii=False).partition("<bs:recalled>")[2]
    return re.findall(r"\\n> (.*?)(?=\\n)", note)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("half", choices=["tuning", "held_out"])
    parser.add_argument("--embedder")
    parser.add_argument("--missed", action="store_true", help="show what was recalled where the current value was not")
    given, totals = parser.parse_args(), Counter()
    for language in dict.fromkeys(row[0] for row in rows(given.half)):
        cases = [row for row in rows(given.half) if row[0] == language]
        with tempfile.TemporaryDirectory() as folder:
            options = {"store": f"{folder}/store.db", "owner": "user", "embedder": given.embedder}
            for number, (days, turns) in enumerate(sorted(conversations(language, cases), reverse=True)):
                said = enumerate(turns.split(" / "))
                with Conversation(f"c{number}", **options) as chat:
                    messages = ({"role": ("user", "assistant")[at % 2], "content": text} for at, text in said)
                    chat.add(*messages, at=NOW - timedelta(days))
            with Store(options["store"], embedder=given.embedder) as store:
                for _ in range(5):  # Each search waits a little for vectors that are still missing.
                    store.search("hello", owner="user")
            for _, kind, old, new, question, *_ in cases:
                quotes = recalled(question, options)
                has_old, has_new = (any(mark in quote for quote in quotes) for mark in (old, new))
                outdated = has_old and old != "-" and not has_new
                totals.update(cases=1, current=int(has_new), outdated=int(outdated), quotes=len(quotes))
                if given.missed and not has_new:
                    print(language, kind, "outdated" if outdated else "missing", question, quotes)
    count = totals["cases"]
    print(
        f"{count} questions: the current value in {totals['current'] / count:.1%}, only the outdated one in "
        f"{totals['outdated'] / count:.1%}; {totals['quotes'] / count:.1f} quotes for each"
    )


if __name__ == "__main__":
    main()
