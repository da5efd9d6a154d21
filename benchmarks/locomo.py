"""How much of a question's evidence ranked search finds, on LoCoMo (Maharana et al., snap-research/LoCoMo).

    python benchmarks/locomo.py FILE [--postgres] [--embedder]

FILE holds conversations in LoCoMo's format. The data is CC BY-NC 4.0, and is not part of this project. Each dated
session becomes a conversation of one owner. The questions that LoCoMo marks as having no answer are left out.
`--embedder` uses embedder="local".
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from backscroll import Conversation, Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from kit.postgres import running_server

UNANSWERABLE = 5


def load(location, owner, talk, embedder):
    """Returns the ids of each conversation's turns."""
    ids, user = {}, talk["session_1"][0]["speaker"]
    for name in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        at = datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        with Conversation(f"{owner}/{name}", store=location, owner=owner, embedder=embedder) as chat:
            chat.add(*(message(turn, user) for turn in talk[name]), at=at)
        ids[chat.id] = [turn["dia_id"] for turn in talk[name]]
    return ids


def message(turn, user):
    caption = f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
    role = "user" if turn["speaker"] == user else "assistant"
    return {"role": role, "content": f"{turn['speaker']}: {turn['text']}{caption}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--embedder", action="store_true")
    options = parser.parse_args()
    embedder, shares = "local" if options.embedder else None, {5: [], 10: []}
    with tempfile.TemporaryDirectory() as folder:
        location = running_server().new_database() if options.postgres else f"{folder}/store.db"
        for number, sample in enumerate(json.loads(options.file.read_text(encoding="utf-8"))):
            ids = load(location, owner := f"pair-{number}", sample["conversation"], embedder)
            known = {each for turns in ids.values() for each in turns}
            with Store(location, embedder=embedder) as store:
                for _ in range(5):  # Each search waits a little for vectors that are still missing.
                    store.search("hello", owner=owner)
                for qa in sample["qa"]:
                    # Some labels are misspelt, as in "D8:6; D9:17" and "D30:05".
                    named = {f"D{int(s)}:{int(t)}" for s, t in re.findall(r"D:?(\d+):(\d+)", " ".join(qa["evidence"]))}
                    if qa["category"] != UNANSWERABLE and (evidence := named & known):
                        hits = store.search(qa["question"], owner=owner)
                        found = [ids[hit.conversation][int(hit.ref[1:]) - 1] for hit in hits]
                        for first, values in shares.items():
                            values.append(len(evidence.intersection(found[:first])) / len(evidence))
    print(*(f"recall@{first}={statistics.fmean(values):.3f}" for first, values in shares.items()), len(shares[5]))


if __name__ == "__main__":
    main()
