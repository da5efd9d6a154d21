import { h, link } from "./dom.js";
import * as f from "./format.js";
import { button, card, finding, findings, gauge, heading, table, tile, totalTiles } from "./widgets.js";

const MOST_ALERTS = 5;
const active = (row) => row.alerts.filter((alert) => alert.active);

const COLUMNS = [
  ["Conversation", (row) => [h("div.clip.name", { title: row.id }, link("conversation", { id: row.id }, row.id)),
    h("div.muted.clip", null, [row.model, f.ago(row.updated)].filter(Boolean).join(" · "))], "wide"],
  ["Context", (row) => (row.status ? gauge(row.status) : "–"), "wide"],
  ["Steps", (row) => f.whole(row.steps), "number"],
  ["Compactions", (row) => f.whole(row.compactions), "number"],
  ["Cache hits", f.hitRate, "number"],
  ["Cost", (row) => f.money(row.cost), "number"],
  ["Saving", f.savedShare, "number"],
  ["Disk", (row) => f.bytes(row.bytes), "number"],
  ["Alerts", (row) => (active(row).length ? h("span.badge.alerting", null, active(row).length) : "–"), "number"],
];

const empty = (data) =>
  h("section.card.empty", null,
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", null, "No conversations yet"),
    h("p.muted", null, data.exists ? "This store is empty." : "This store does not exist yet.",
      " Point an agent at it, and this page fills in by itself."),
    h("pre", null, `chat = Conversation("task-42", store=${JSON.stringify(data.store)})`),
    h("p.muted", null, "To see a scripted run, give ", h("code", null, "backscroll demo"), " the same ", h("code", null, "--store"), "."));

export function overview(data) {
  if (!data.count) return empty(data);
  const shown = data.conversations;
  const alerts = shown.flatMap((row) => active(row).map((alert) => finding(row.id, alert, true)));
  return [
    heading("Overview", data.store),
    h("dl.tiles", null, totalTiles(data), tile("On disk", f.bytes(data.disk_bytes), f.counted(data.count, "conversation"))),
    card("Conversations", shown.length < data.count && button(`Show more than ${shown.length}`, "overview", { limit: shown.length * 4 }),
      table("conversations", COLUMNS, shown)),
    findings(alerts.length > MOST_ALERTS ? `Latest ${MOST_ALERTS} of ${alerts.length} alerts` : "Alerts", alerts.slice(0, MOST_ALERTS)),
  ];
}
