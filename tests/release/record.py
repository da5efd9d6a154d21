"""Records what a release offers and what it stores. Run it once for each release, with that release's code:

    PYTHONPATH=tests python tests/release/record.py tests/release/VERSION

It needs PostgreSQL's programs. Never record today's code over an older release's folder: a test that fails against one
means that users' programs or stores would break.
"""

import contextlib
import json
import lzma
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kit.postgres import running_server
from release import conversations, surface


def dump(url):
    command = [running_server().program("pg_dump"), "--inserts", "--no-owner", "--no-comments", url]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines(keepends=True)
    return b"".join(line for line in lines if not line.startswith((b"--", b"\\")))  # Those are for psql.


def record(folder):
    sent = conversations.write_all("store.db")
    surface.run_command("export", "--all", "--output", "export.json", "--store", "store.db")
    Path("sent.json").write_text(json.dumps(sent))
    url = running_server().new_database()
    assert conversations.write_all(url, every_rule=False).items() <= sent.items()
    Path("store.sql").write_bytes(dump(url))
    for name in ("store.db", "store.sql", "export.json", "sent.json"):
        (folder / f"{name}.xz").write_bytes(lzma.compress(Path(name).read_bytes()))
    facts = {}
    for part in surface.PARTS:
        store = Path(shutil.copy("store.db", f"{part.__name__}.db")).resolve()
        facts[part.__name__] = sorted(set(part(str(store))))
    (folder / "surface.json").write_text(json.dumps(facts, indent=0) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(target)
