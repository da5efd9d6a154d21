import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from backscroll.cli.main import app, main
from kit.histories import filler, reply, request, round_, user

_COMMAND = typer.main.get_command(app)  # Or else each run builds it anew.


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command line in this process. `json` is the parsed output of --json."""
    monkeypatch.setattr(logging.getLogger("backscroll"), "handlers", [])
    monkeypatch.setattr("backscroll.cli.main.app", _COMMAND)

    def run_(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["backscroll", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run_


@pytest.fixture
def recording():
    """Writes a run whose calls each use a name from the result `reach` rounds before."""

    def write(wire="chat", rounds=40, reach=15, name="run.json", **fields):
        items = [user("Tidy the billing module.")]
        for number in range(rounds):
            result = f"{filler(1_500, number)}\nnext is part_{number}_x"
            items += round_(wire, number, result, {"symbol": f"part_{number - reach}_x"})
        Path(name).write_text(json.dumps(request(wire, [*items, reply(wire, "Done.")], **fields)))
        return name

    return write
