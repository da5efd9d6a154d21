"""Tells whose tool a stored call was to, by the definitions that were stored with the request that it answered."""

from backscroll.core.tools.ours import OwnTools, own_tools, resembles_ours
from backscroll.log.branch import request_of
from backscroll.log.log import Log
from backscroll.log.records import step_of
from backscroll.wire.blocks import text_in
from backscroll.wire.request import Request


def own_tools_in(request: Request) -> OwnTools:
    return own_tools(request.wire.tool_list(request.fields), text_in(request.system))


def usual_name(log: Log, number: int, name: str) -> str:
    """Which of our tools a call in this entry is to, or "" if it is to the caller's."""
    if not resembles_ours(name):
        return ""
    # A history that arrived all at once has no step before its calls.
    seq = log.tree.last_steps[number] or log.tree.last_steps[log.head]
    return (own_tools_in(request_of(log, step_of(log.record(seq)))) if seq else OwnTools()).usual_name(name)
