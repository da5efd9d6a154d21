import { address, h, link, query } from "./dom.js";
import * as f from "./format.js";
import { answer } from "./trail.js";
import * as w from "./widgets.js";

const SPEAKERS = { user: "User", model: "Assistant", tool: "User", system: "System" };
const KINDS = { digest: "Record", call: "Call", result: "Result", opaque: "Other", orphan: "Quoted result", answer: "Added result" };
const CHANGES = { preview: "Preview", stub: "Stub", media: "Media left out", squeeze: "Squeezed" };

// The texts that the reader has unfolded, so that they are still open after Back.
const unfolded = new Set();

// A long text is folded until asked for, unless something is marked in it. All of it is in the page.
function text(content, { links, marks = [], cut = false } = {}) {
  const block = h("pre", null, content ? w.marked(content, marks, (piece) => (links ? w.linked(links, piece) : piece)) : h("span.muted", null, "(empty)"));
  const lines = content.split("\n").length;
  if (lines <= 10 && content.length <= 900) return block;
  const more = `Show ${cut ? "the first" : "all"} ${f.whole(content.length)} characters`;
  const key = `${location.hash} ${content}`;
  const fold = (folded) => {
    unfolded[folded ? "delete" : "add"](key);
    block.classList.toggle("folded", folded);
    Object.assign(button, { textContent: folded ? more : "Show less", ariaExpanded: String(!folded) });
    for (const each of block.querySelectorAll("a")) each.tabIndex = folded ? -1 : 0; // Tab skips what cannot be seen.
  };
  const button = h("button.more", { onclick: () => fold(!block.classList.contains("folded")) });
  fold(!unfolded.has(key) && !block.querySelector("mark"));
  return [block, button];
}

function title(item) {
  if (item.kind === "text") return SPEAKERS[item.role] ?? "Text";
  return KINDS[item.kind] ?? f.sentence(item.kind);
}

function compared(id, item, marks) {
  const rest = item.characters > item.original.length && link("reference", { id, ref: item.ref }, "read all");
  return h("div.pair", null,
    h("div.sent", null, h("h3", null, "Sent"), item.sent == null ? h("p.muted", null, "Nothing.") : text(item.sent, { links: id, marks })),
    h("div.original", null, h("h3", null, `Original, not sent · ${f.counted(item.characters, "character")}`, rest && [" · ", rest]), text(item.original, { cut: rest })));
}

function row(id, item, marks) {
  const ours = !item.ref, isReadBack = item.sent?.startsWith("[history ") || item.name.includes("history_");
  return h(`article.item.${ours ? `ours.${["digest", "recalled"].includes(item.kind) ? item.kind : "charter"}` : item.change ? "changed" : "plain"}`, null,
    h("div.item-head", null,
      h("b", null, title(item)),
      item.name && h("code.clip", null, item.name),
      item.ref && link("reference", { id, ref: item.ref }, item.ref),
      item.recalled?.map((full) => w.source(id, full)),
      ours && h("span.badge", null, "Added by Backscroll"),
      item.change && h("span.badge.alerting", null, CHANGES[item.change] ?? (item.sent == null ? "Left out" : "Repaired")),
      item.why && h("span.muted", null, item.why)),
    item.change ? compared(id, item, marks) : text(item.sent, { links: (ours || isReadBack) && item.kind !== "recalled" && id, marks }));
}

function preamble(data, marks) {
  const item = (name, body) => h("article.item.plain", null, h("div.item-head", null, h("b", null, name)), body);
  return [
    data.system.map((content) => item("System", text(content, { marks }))),
    data.tools.length > 0 && item("Tools", h("p.chips", null, data.tools.map((name) => h("code", null, name)))),
  ];
}

function usage({ usage, refused, retried, shadow }) {
  if (refused) return "The provider refused this request.";
  if (retried) return "No answer was seen, and the next step sent this request again.";
  if (!usage) return "The provider’s usage was not reported.";
  return `${shadow ? "A shadow run: the caller’s own request was sent. " : ""}The provider counted ${f.whole(usage.input)} in, ${f.percent(usage.cached / usage.input)} from its cache, and ${f.whole(usage.output)} out.`;
}

const hiddenRound = ({ hidden_tools: tools }) =>
  tools.length > 0 && [" ", h("span.badge", null, "Hidden round"), ` Backscroll answered ${tools.join(", ")}, and asked the model again.`];

function removed({ id, removed: rows }) {
  const key = `${location.hash} removed`;
  const ontoggle = ({ target }) => unfolded[target.open ? "add" : "delete"](key);
  return rows.length > 0 && h("details", { open: unfolded.has(key), ontoggle },
    h("summary", null, "What this compaction removed, item by item"),
    w.table("removed", [
      ["Item", (each) => [link("reference", { id, ref: each.ref }, each.ref), ` ${each.source}`]],
      ["It began", (each) => h("div.clip", null, each.text), "wide"],
      ["Characters", (each) => f.whole(each.characters), "number"],
      ["What became of it", (each) => each.description],
    ], rows));
}

export function step(data, asked) {
  const { id, status, left, found } = data, { only, find } = asked, marks = found?.spellings ?? [];
  const at = (number) => number >= 1 && number <= data.steps && { id, step: number, only, find };
  const changed = data.items.filter((item) => item.change || !item.ref);
  const about = [data.model, new Date(data.time * 1000).toLocaleString("en-GB"), `cost ${f.money(data.cost)}`];
  const span = left && `${left.first}-${left.last}`;
  return [
    w.heading(`Step ${f.whole(data.step)} of ${f.whole(data.steps)}`, [about.filter(Boolean).join(" · "), hiddenRound(data)],
      h("div.controls", null, w.button("← Previous", "step", at(data.step - 1)), w.stepField(id, data.steps, data.step, find), w.button("Next →", "step", at(data.step + 1)))),
    w.textField("find", "Did the model see this text?", "step", { id, step: data.step, only, find }),
    found && answer(id, found),
    w.card(`${f.whole(status.used)} of ${f.whole(status.budget)} tokens`, h("span.muted", null, usage(data)), w.makeup({ ...data.makeup, ...data.within }, status.budget)),
    data.compaction && w.card("Compacted before this request", null, w.compactionTable(id, [data.compaction]), removed(data)),
    w.findings("Raised at this step", data.events.filter((event) => event.level === "warning").map((found) => w.finding(id, found))),
    w.card("What the model saw",
      h("div.controls", null,
        w.choices("Items shown", [
          ["Everything", address("step", { id, step: data.step, find }), !only],
          [`Changes (${changed.length})`, address("step", { id, step: data.step, only: "changes", find }), Boolean(only)],
        ]),
        h("a.button", { href: `api/request?${query({ id, step: data.step })}`, target: "_blank" }, "Exact JSON")),
      h("div.items.settled", null,
        !only && preamble(data, marks),
        left && h("p.item.gap.muted", null, `${f.counted(left.count, "earlier item")} left the request, in all compactions so far: `, link("reference", { id, ref: span }, span)),
        (only ? changed : data.items).map((item) => row(id, item, marks)),
        only && !changed.length && h("p.item.muted", null, "Every item was sent as it came."))),
  ];
}
