"""Records a step with all that is needed to render it again, writing only what changed since the last one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from backscroll.core import thresholds
from backscroll.core.draft import Draft
from backscroll.core.layout import needs_repair
from backscroll.log.log import Batch
from backscroll.log.records import Step, to_list
from backscroll.log.redaction import Redact, redact_value, without_credentials
from backscroll.log.views import encode_view
from backscroll.wire.identity import Marker
from backscroll.wire.request import Request


class Described(NamedTuple):
    """What a step's record says about the request beside its history."""

    request: Request
    preamble: bytes  # The system prompt and tools, as they are stored.
    preamble_digest: bytes
    preamble_identity: str
    system: int
    tools: int
    tools_left_out: int
    window: int
    budget: int
    markers: Mapping[int, Sequence[Marker]]  # The caller's cache markers, by entry number.
    placed_breakpoints: bool
    rendering: int
    own_tools: int = 0  # The tokens of our own tools' definitions, which `tools` includes.


def add_step(
    batch: Batch, previous: Step | None, before: Draft, draft: Draft, sent: Described, redact: Redact | None
) -> Step:
    """`before` is the previous step's view with the new entries added, and `draft` is what was decided."""
    tip, request, policy = draft.entries[-1].number, sent.request, draft.limits.policy
    view_seq = previous.view if previous else 0
    if draft.view != before.view:
        view_seq = batch.add("view", tip, digest=batch.blob(encode_view(draft.view, before.view, view_seq)))
    if not previous or previous.preamble_blob != sent.preamble_digest:
        batch.blobs[sent.preamble_digest] = sent.preamble
    options = {key: None if key in request.wire.preamble_keys else value for key, value in request.fields.items()}
    options_blob = batch.blob(redact_value(without_credentials(options), redact))
    if previous and previous.options_blob == options_blob.hex():
        del batch.blobs[options_blob]
    arrived = sum(entry.tokens for entry in before.since(previous.tip if previous else 0))
    step = Step(
        seq=0,
        tip=tip,
        time=0.0,
        preamble_blob=sent.preamble_digest,
        wire=request.wire.name,
        model=request.model,
        options_blob=options_blob.hex(),
        preamble=sent.preamble_identity,
        view=view_seq,
        markers=[[number, *marker] for number, found in sent.markers.items() for marker in found],
        placed_breakpoints=sent.placed_breakpoints,
        altered=draft.view.alters or needs_repair(draft),
        window=sent.window,
        budget=sent.budget,
        used=round(draft.tokens * draft.limits.scale),
        counted=draft.tokens,
        system=sent.system,
        tools=sent.tools,
        tools_left_out=sent.tools_left_out,
        charter=sum(section.tokens for section in draft.view.front if section.kind == "charter"),
        record=sum(section.tokens for section in draft.view.front if section.kind == "record"),
        history=(previous.history if previous else 0) + arrived,
        trigger=round(thresholds.trigger_level(draft) * draft.limits.scale),
        thresholds=[policy.warning_threshold, policy.error_threshold, policy.critical_threshold],
        rendering=sent.rendering,
        own_tools=sent.own_tools,
        cache_ttl=policy.cache_ttl,
    )
    seq = batch.add("step", tip, to_list(step), step.preamble_blob)
    return step._replace(seq=seq, time=batch.records[-1].time)
