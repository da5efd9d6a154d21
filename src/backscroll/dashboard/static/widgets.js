// Pieces that several pages share.

import { address, go, h, link } from "./dom.js";
import * as f from "./format.js";

// After a colon, a reference is another conversation's.
const REFERENCE = /(?<!:)\b(m\d{1,9}(?:\.\d{1,6})?(?:[-–]m\d{1,9})?|(?<=ref=")s\d{1,9})\b/;

export const linked = (id, text) =>
  text.split(REFERENCE).map((piece, at) => (at % 2 ? link("reference", { id, ref: piece }, piece) : piece));

// `plain` makes the nodes for what lies between the marks.
export function marked(text, spellings, plain = (piece) => piece) {
  if (!spellings.length) return plain(text);
  const escaped = spellings.toSorted((a, b) => b.length - a.length).map((each) => each.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return text.split(new RegExp(`(${escaped.join("|")})`)).map((piece, at) => (at % 2 ? h("mark", null, piece) : plain(piece)));
}

export const card = (title, controls, ...body) =>
  h("section.card", null, h("div.card-head", null, h("h2", null, title), controls), body);

export const heading = (title, about, controls) =>
  h("div.heading", null, h("div", null, h("h1", { tabindex: -1 }, title), h("p.muted", null, about)), controls);

export const ownerLink = (owner) => owner != null && h("a.badge.clip.owner", { href: address("overview", { owner }), title: `Owner: ${owner}` }, owner);

export const tile = (label, value, note) =>
  h("div.tile", null, h("dt", null, label), h("dd", null, h("strong", null, value), h("span", null, note)));

export const choices = (label, options) =>
  h("nav.choices", { "aria-label": label },
    options.map(([text, href, current]) => h("a", { href, "aria-current": current && "true" }, text)));

// A window that fills up to its trigger is working as it should, so only one that is over its budget is coloured.
export function gauge({ ratio, used, budget, trigger }) {
  const meter = { role: "meter", "aria-label": "Context", "aria-valuenow": Math.min(100, Math.round(ratio * 100)) };
  return h(`div.gauge.${ratio > 1 ? "overflow" : "normal"}`, null,
    h("div.gauge-text", null, h("b", null, f.percent(ratio)), h("span.muted", null, `${f.short(used)} of ${f.short(budget)}`)),
    h("div.track", meter, h("i", { style: { width: f.percent(Math.min(1, ratio)) } }),
      trigger > 0 && h("u", { title: `Compacts at ${f.whole(trigger)} tokens`, style: { left: f.percent(trigger / budget) } })));
}

// A reference to another conversation has that conversation's id before it.
export function source(id, full) {
  const colon = full.lastIndexOf(":");
  return link("reference", { id: colon < 0 ? id : full.slice(0, colon), ref: full.slice(colon + 1) }, full);
}

export const stepLink = (id) => (row) => link("step", { id, step: row.step }, f.whole(row.step));

export function totalTiles(totals) {
  const shadow = totals.shadow_steps > 0, isLoss = totals.saved_share < 0;
  const notes = [
    shadow && `estimated for ${f.counted(totals.shadow_steps, "shadow step")}`,
    totals.cost.dollars == null && "the model has no known price",
    totals.unpriced > 0 && `without ${f.counted(totals.unpriced, "conversation")} of unknown price`,
    totals.summaries.tokens > 0 && `${f.money(totals.summaries)} of it for summaries`,
    totals.hidden_rounds > 0 && `${f.money(totals.hidden)} of it for ${f.counted(totals.hidden_rounds, "hidden round")}`,
    totals.estimated_steps > 0 && `${f.counted(totals.estimated_steps, "step")} estimated`,
  ];
  return [
    tile("Steps", f.whole(totals.steps), [f.counted(totals.compactions, "compaction"), totals.lookups > 0 && `, ${f.counted(totals.lookups, "hidden look-up")}`]),
    tile("Cache hit rate", f.hitRate(totals),
      totals.input_tokens ? `of ${f.short(totals.input_tokens)} input tokens` : "no usage was reported"),
    tile(shadow ? "Cost with Backscroll" : "Cost", f.money(totals.cost), notes.filter(Boolean).join("; ") || "at list prices"),
    tile(`${shadow ? "Would-be" : "Estimated"} ${isLoss ? "loss" : "saving"}`, h(isLoss ? "span.loss" : "span", null, f.savedShare(totals)),
      `${f.money(totals.saving)}, against ${f.money(totals.unmanaged)} without Backscroll`),
  ];
}

// What a request is made of, as shares of its budget.
export function makeup(parts, budget) {
  const used = Object.keys(f.PARTS).reduce((sum, part) => sum + parts[part], 0);
  const rows = Object.entries(f.PARTS).map(([part, name]) => [part, name, parts[part] - (part === "rounds" ? parts.recalled : 0)]);
  if (parts.recalled) rows.push(["recalled", "Recalled", parts.recalled]);
  rows.push(["free", "Free", Math.max(0, budget - used)]);
  return h("div.makeup", null,
    h("div.stack", null, rows.map(([part, , tokens]) => tokens > 0 && h(`i.${part}`, { style: { flexGrow: tokens } }))),
    h("ul.legend", null, rows.map(([part, name, tokens]) =>
      h("li", null, h(`i.swatch.${part}`), name, h("b", null, f.whole(tokens)), tokens >= budget / 200 && ` (${f.percent(tokens / budget)})`))));
}

export function finding(id, found, named = false) {
  return h(`li.finding.${found.type === "alert" && found.active !== false ? "active" : "quiet"}`, null,
    h("div.finding-head", null,
      h("b", null, f.ALERTS[found.alert] ?? found.alert ?? found.type),
      named && link("conversation", { id }, id),
      found.times && h("span.muted", null,
        found.times > 1 ? `${found.times} times, last at ` : "at ",
        link("step", { id, step: found.step }, `step ${f.whole(found.step)}`))),
    h("p", null, linked(id, found.message)),
    found.setting && h("p.muted", null, "Setting: ", h("code", null, found.setting), " ", found.advice));
}

export const findings = (title, rows) => rows.length > 0 && card(title, null, h("ul.findings", null, rows));

export const damage = (messages) =>
  findings("Left out, because they cannot be read", messages.map((message) =>
    h("li.finding.active", null, h("p", null, message), h("p.muted", null, h("code", null, "backscroll verify"), " tells more."))));

const columnHead = ([title, , kind, sort]) =>
  h("th", { class: kind, scope: "col", "aria-sort": sort?.direction }, sort ? h("a", { href: sort.href }, title) : title);

// Columns are [heading, cell, class, link that sorts]. On a narrow screen each cell shows its own heading.
export const table = (name, columns, rows) =>
  h(`table.${name}`, null,
    h("thead", null, h("tr", null, columns.map(columnHead))),
    h("tbody", null, rows.map((row) =>
      h("tr", null, columns.map(([title, cell, kind]) => h("td", { class: kind, "data-label": title }, cell(row)))))));

export const compactionTable = (id, rows) =>
  table("compactions", [
    ["Step", stepLink(id)],
    ["Why", (row) => [h(`i.mark.${row.trigger}`), f.sentence(row.reason),
      row.focus && h("div.muted.clip", { title: row.focus }, row.focus),
      row.last_call && h("div.muted.clip", { title: row.last_call }, `after ${row.last_call}`)], "wide"],
    ["What it did", (row) => f.sentence(row.actions), "wide"],
    ["Tokens", (row) => `${f.whole(row.tokens_before)} → ${f.whole(row.tokens_after)}`, "number"],
    ["Items", (row) => [row.leaving > 0 && `${f.whole(row.leaving)} removed`, row.shortened > 0 && `${f.whole(row.shortened)} shortened`].filter(Boolean).join(", ") || "–", "number"],
    ["Time", (row) => f.duration(row.seconds), "number"],
    ["Cache break", (row) => f.money(row.cache_break), "number"],
  ], rows);

// Once it is submitted, a field no longer counts as edited, so live updates go on.
function form(kind, field, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    field.defaultValue = field.value;
    submit();
  };
  return h(`form.${kind}`, { onsubmit }, children);
}

export function stepField(id, steps, value, find) {
  const field = h("input", { type: "number", name: "step", min: 1, value, required: true, placeholder: steps, "aria-label": "Go to step" });
  return form("step-field", field, () => go("step", { id, step: field.valueAsNumber, find }), h("label", null, "Step", field));
}

// It opens a page with its text as the parameter `name`.
export function textField(name, label, page, values) {
  const field = h("input", { type: "search", name, value: values[name], placeholder: label, "aria-label": label });
  return form("find-field", field, () => go(page, { ...values, [name]: field.value }), field, h("button.button", { name: `${name}-go` }, "Find"));
}

export const button = (text, page, values) =>
  values ? h("a.button", { href: address(page, values) }, text) : h("span.button.disabled", null, text);
