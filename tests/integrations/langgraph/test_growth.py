import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Overwrite, Send

from backscroll.integrations.langgraph import BackscrollSaver
from backscroll.store import checkpoints
from integrations.langgraph import agents
from integrations.langgraph.direct import save, saved
from integrations.langgraph.graphs import thread


def stored(saver):
    return checkpoints.threads(saver._store)[0].bytes


def copies(saver, text):
    chunks = checkpoints.read(saver._store, "agent", lambda rows: dict(rows.chunks(rows.links())))
    return sum(chunk.data.count(text.encode()) for chunk in chunks.values())


@pytest.mark.parametrize("kind", ["create_agent", "deep_agent"])
def test_an_agent_s_checkpoints_grow_linearly(kind, store):
    """A new saver for each turn, as in a server that restarts. Deep Agents takes a snapshot every 25 steps."""
    sizes = []
    for first in (0, 30, 60):
        with BackscrollSaver(store) as saver:
            messages = agents.build(kind, saver, steps=30).invoke(agents.task(first), agents.CONFIG)["messages"]
            sizes.append(stored(saver))
            assert copies(saver, agents.noise(2000, 3)) == 1
            assert copies(saver, "Looking at part 3.") == 1
    assert sizes[2] <= 3.3 * sizes[0]
    assert sizes[2] <= 1.5 * agents.transcript_bytes(messages)


def items(count):
    return [{"role": "user", "content": agents.noise(300, number)} for number in range(count)]


MESSAGES = [AIMessage(agents.noise(300, number), id=str(number)) for number in range(600)]
DICTS = items(600)
GROWING = {
    "messages": lambda count: MESSAGES[:count],
    "dicts": lambda count: DICTS[:count],
    "newest first": lambda count: MESSAGES[:count][::-1],
    "a sliding window": lambda count: MESSAGES[max(0, count - 100) : count],
    "files": lambda count: {f"/file{number}": item for number, item in enumerate(DICTS[:count])},
    "snapshots": lambda count: _DeltaSnapshot(MESSAGES[:count]),
    "overwrites": lambda count: Overwrite(MESSAGES[:count]),
    "the state in a Send": lambda count: [Send("tools", {"state": {"messages": MESSAGES[:count]}})],
}


@pytest.mark.parametrize("grow", GROWING.values(), ids=GROWING)
def test_a_value_that_grows_is_not_written_again(grow, saver):
    config, sizes = thread(), {}
    for count in range(10, 601, 10):
        value = grow(count)
        config = saver.put(config, empty_checkpoint() | {"channel_values": {"value": value}}, {}, {})
        saver.put_writes(config, [("value", value)], "task")
        if count in (200, 600):
            sizes[count] = stored(saver)
    assert saver.get(config)["channel_values"] == {"value": value}
    # Writing it whole would make this 9.
    assert sizes[600] < 3.6 * sizes[200]


def test_a_long_text_is_shared_by_a_tool_call_its_task_and_a_file(saver):
    text = agents.noise(5000, 0)
    call = {"name": "write_file", "args": {"content": text}, "id": "1"}
    value = {"messages": [AIMessage("", tool_calls=[call])], "tasks": [Send("tools", [call])], "files": {"/a": [text]}}
    assert saved(saver, save(saver, value, agents.CONFIG)) == value
    assert copies(saver, text) == 1
