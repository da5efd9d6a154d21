import { chart } from "./chart.js";
import { address, h, link } from "./dom.js";
import * as f from "./format.js";
import * as w from "./widgets.js";

const SPANS = [100, 300, 1000];
export const DEFAULT_SPAN = 300;

function range(data, asked) {
  const { id, first, last, last_step: steps } = data, span = Number(asked.span);
  const spans = SPANS.filter((each) => each < steps);
  if (!spans.length) return null;
  const option = (text, each, current) => [text, address("conversation", { id, span: each, last: each ? asked.last : null }), current];
  return h("div.controls", null,
    (first > 1 || last < steps) && [
      w.button("← Earlier", "conversation", first > 1 && { id, span, last: Math.max(span, first - 1) }),
      w.button("Later →", "conversation", last < steps && { id, span, last: last + span < steps ? last + span : null }),
    ],
    w.choices("Steps shown", [
      ...spans.map((each) => option(`${f.whole(each)} steps`, each, each === span)),
      option("All", 0, !span || span >= steps),
    ]));
}

const latest = (listed, all) => listed.length < all.length && h("span.muted", null, `the latest ${listed.length} of ${f.whole(all.length)}`);

function hiddenRounds({ id, hidden, hidden_rounds: count, hidden_steps: steps, hidden_listed: listed }, among) {
  return count > 0 && w.card(`Hidden rounds${among}`, latest(listed, steps),
    h("p.muted", null, "The model called only Backscroll’s tools, so Backscroll answered and asked it again. ",
      `In the whole conversation, ${f.counted(count, "hidden round")} cost ${f.money(hidden)}.`),
    listed.length > 0 && w.table("hidden-rounds", [
      ["Step", w.stepLink(id)],
      ["Tools called", (row) => h("code", null, row.tools.join(", "))],
      ["Tokens sent", (row) => f.whole(row.used), "number"],
      ["Cost", (row) => f.money(row.cost), "number"],
    ], listed));
}

function recalled({ id, recalled: rows, recalled_from: first, last }) {
  const among = first > 1 && h("span.muted", null, `in steps ${f.whole(first)}–${f.whole(last)}`);
  return rows.length > 0 && w.card("Recalled without being asked", among, w.table("recalls", [
    ["Step", w.stepLink(id)],
    ["After the message", (row) => [link("reference", { id, ref: row.ref }, row.ref), ` ${row.asked}`], "wide words"],
    ["Brought back", (row) => h("div.chips", null, row.sources.map((full) => w.source(id, full))), "wide words"],
  ], rows));
}

export function conversation(data, asked) {
  const { id, newest, listed, marks } = data;
  const about = [[data.model, `${f.bytes(data.bytes)} on disk`, `updated ${f.ago(data.updated)} `].filter(Boolean).join(" · "), w.ownerLink(data.owner)];
  if (!newest) return [w.heading(id, about), h("p.card.empty.muted", null, "No request has been sent yet.")];
  const among = data.first > 1 || data.last < data.last_step ? ` in steps ${f.whole(data.first)}–${f.whole(data.last)}` : "";
  return [
    w.heading(id, about, h("div.controls", null,
      w.textField("find", "When was this text sent?", "trail", { id }), w.stepField(id, data.last_step), w.button("Latest step →", "step", { id, step: data.last_step }))),
    h("dl.tiles", null, h("div.tile", null, h("dt", null, "Context"), h("dd", null, w.gauge(data.status))), w.totalTiles(data)),
    w.findings("Alerts", data.alerts.map((found) => w.finding(id, found))),
    w.card("Tokens per step", range(data, asked), chart(data)),
    w.card(`The window at step ${f.whole(newest.step)}`, null, w.makeup(newest, newest.budget)),
    w.card(`Compactions${among}`, latest(listed, marks),
      listed.length ? w.compactionTable(id, listed) : h("p.muted", null, "None.")),
    recalled(data),
    hiddenRounds(data, among),
    w.findings("Warnings", data.warnings.map((found) => w.finding(id, found))),
  ];
}
