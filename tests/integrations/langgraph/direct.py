"""Uses a saver without a graph."""

from langgraph.checkpoint.base import empty_checkpoint

from backscroll.store import checkpoints
from integrations.langgraph.graphs import thread


def save(saver, value, config=None, metadata=None):
    return saver.put(config or thread(), empty_checkpoint() | {"channel_values": {"value": value}}, metadata or {}, {})


def saved(saver, config):
    return saver.get(config)["channel_values"]["value"]


def all_stored(saver):
    def everything(rows):
        return [*dict(rows.chunks(rows.links())).values(), *rows.checkpoints().values()]

    return b"".join(chunk.data for chunk in checkpoints.read(saver._store, "thread", everything))
