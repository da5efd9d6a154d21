import { address, h, link } from "./dom.js";
import * as f from "./format.js";
import { button, card, damage, finding, findings, gauge, heading, ownerLink, source, table, textField, tile, totalTiles } from "./widgets.js";

const MOST_ALERTS = 5;
const active = (row) => row.alerts.filter((alert) => alert.active);

const cost = (inDollars) => (row) => (inDollars && row.cost.dollars == null ? h("span.muted", null, "no price") : f.money(row.cost));
const saving = (row) => [h(row.saved_share < 0 ? "span.loss" : "span", null, f.savedShare(row)), row.shadow_steps > 0 && h("div.muted", null, "shadow")];
const more = (page, asked, shown, count) => shown.length < count && button(`Show more than ${shown.length}`, page, { ...asked, limit: shown.length * 4 });

// Each is [order at the first click, heading, cell, class]. A column holds one unit, so that its rows can be compared.
const columns = (inDollars) => [
  ["id", "Conversation", (row) => [h("div.name", null, link("conversation", { id: row.id }, row.id), " ", ownerLink(row.owner)),
    h("div.muted.clip", null, [row.model, f.ago(row.updated)].filter(Boolean).join(" · "))], "wide"],
  ["-context", "Context", (row) => (row.status ? gauge(row.status) : "–"), "wide"],
  ["-steps", "Steps", (row) => f.whole(row.steps), "number"],
  ["-compactions", "Compactions", (row) => f.whole(row.compactions), "number"],
  ["-cache", "Cache hits", f.hitRate, "number"],
  ["-cost", "Cost", cost(inDollars), "number"],
  ["-saving", "Saving", saving, "number"],
  ["-bytes", "Disk", (row) => f.bytes(row.bytes), "number"],
  ["-alerts", "Alerts", (row) => (active(row).length ? h("span.badge.alerting", null, active(row).length) : "–"), "number"],
];

const reversed = (order) => (order.startsWith("-") ? order.slice(1) : `-${order}`);

function sortable([order, title, cell, kind], { sort, ...others }) {
  const direction = [order, reversed(order)].includes(sort) && (sort.startsWith("-") ? "descending" : "ascending");
  return [title, cell, kind, { href: address("overview", { ...others, sort: sort === order ? reversed(order) : order }), direction }];
}

const empty = (data) =>
  h("section.card.empty", null,
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", null, "No conversations yet"),
    h("p.muted", null, data.exists ? "This store is empty." : "This store does not exist yet.",
      " Point an agent at it, and this page fills in by itself."),
    h("pre", null, `chat = Conversation("task-42", store=${JSON.stringify(data.store)})`),
    h("p.muted", null, "To see a scripted run, give ", h("code", null, "backscroll demo"), " the same ", h("code", null, "--store"), "."));

const profile = (facts) =>
  card("Profile", h("span.muted", null, "The owner’s own words, which the model chose to keep"),
    facts.length ? table("profile", [
      ["Topic", (fact) => h("b", null, fact.topic), "words"],
      ["Quotation", (fact) => fact.quote, "wide words"],
      ["Said on", (fact) => f.day(fact.time)],
      ["Source", (fact) => source("", fact.ref), "words"],
    ], facts) : h("p.muted", null, "Nothing has been kept."));

export function owners(data, asked) {
  const shown = data.owners;
  return [
    heading("Owners", f.counted(data.count, "owner"), button("All conversations", "overview", {})),
    card("Latest first", h("div.controls", null, textField("match", "Owner", "owners", asked), more("owners", asked, shown, data.count)),
      shown.length ? table("owners", [
        ["Owner", (row) => [h("div.name", null, link("overview", { owner: row.owner }, row.owner)), h("div.muted", null, f.ago(row.updated))], "wide"],
        ["Conversations", (row) => f.whole(row.count), "number"],
        ["Steps", (row) => f.whole(row.steps), "number"],
        ["Cost", cost(shown.some((row) => row.cost.dollars)), "number"],
        ["Saving", saving, "number"],
      ], shown) : h("p.muted", null, "None.")),
  ];
}

export function overview(data, asked) {
  if (!data.count && !data.damaged.length && !asked.owner && !asked.match) return empty(data);
  const shown = data.conversations;
  const alerts = shown.flatMap((row) => active(row).map((alert) => finding(row.id, alert, true)));
  return [
    heading(asked.owner ? `Conversations of ${asked.owner}` : "Overview", data.store, (asked.owner || data.owners > 0) && button(asked.owner ? "All owners" : f.counted(data.owners, "owner"), "owners", {})),
    h("dl.tiles", null, totalTiles(data), tile("On disk", f.bytes(data.disk_bytes), f.counted(data.count, "conversation"))),
    damage(data.damaged),
    asked.owner && profile(data.profile),
    card("Conversations",
      h("div.controls", null,
        textField("match", "Id or owner", "overview", asked),
        asked.sort && button("Latest first", "overview", { ...asked, sort: null }),
        more("overview", asked, shown, data.count)),
      shown.length ? table("conversations", columns(data.cost.dollars > 0).map((column) => sortable(column, asked)), shown) : h("p.muted", null, "None.")),
    findings(alerts.length > MOST_ALERTS ? `Latest ${MOST_ALERTS} of ${alerts.length} alerts` : "Alerts", alerts.slice(0, MOST_ALERTS)),
  ];
}
