// Reading the history: one original, and search.

import { address, h, link } from "./dom.js";
import * as f from "./format.js";
import { button, card, choices, damage, heading, ownerLink } from "./widgets.js";

const MODES = { literal: "Exact text", regex: "Regex", ranked: "Best match" };

// Spans count characters as the server does, whereas a JavaScript string takes two places for some.
function withMarks(text, spans, attributes) {
  const characters = Array.from(text), piece = (...range) => characters.slice(...range).join("");
  let done = 0;
  const pieces = spans.map(([start, end]) => end > done && [piece(done, start), h("mark", attributes, piece(Math.max(start, done), (done = end)))]);
  return [pieces, piece(done)];
}

function withMatch(data, asked) {
  const start = asked.offset - data.offset;
  return asked.length > 0 ? withMarks(data.text, [[start, start + Number(asked.length)]], { id: "target" }) : data.text;
}

export function reference(data, asked) {
  const { id, ref, entry, offset, page, characters } = data;
  const neighbour = (number) => entry > 0 && number >= 1 && number <= data.entries && { id, ref: `m${number}` };
  const about = [`${data.source} · ${f.counted(characters, "character")}`,
    data.step && [" · arrived at ", link("step", { id, step: data.step }, `step ${f.whole(data.step)}`)]];
  const pages = characters > page && h("div.controls", null,
    h("span.muted", null, `Page ${offset / page + 1} of ${Math.ceil(characters / page)}`),
    button("← Back", "reference", offset > 0 && { id, ref, offset: offset - page }),
    button("More →", "reference", offset + page < characters && { id, ref, offset: offset + page }));
  return [
    heading(ref, about, h("div.controls", null, button("← Previous", "reference", neighbour(entry - 1)), button("Next →", "reference", neighbour(entry + 1)))),
    data.abandoned.length > 0 && h("p.notice", null,
      data.abandoned.length > 1 ? `${data.abandoned[0]} and the items after it are` : `${data.abandoned[0]} is`,
      " on a branch that an edit or a rewind left behind."),
    card("The original", pages, h("pre.whole.settled", null, withMatch(data, asked))),
    data.rest && h("div.controls", null, button(`Go on with ${data.rest} →`, "reference", { id, ref: data.rest })),
  ];
}

const modes = (asked) =>
  choices("Kind of search", Object.entries(MODES).map(([mode, name]) =>
    [name, address("search", { ...asked, offset: null, mode }), mode === (asked.mode ?? "literal")]));

// A pattern that is no valid regex may be good as exact text, so the kinds of search stay on offer.
export const failedSearch = (error, asked) => [
  heading(`Search for “${asked.q ?? ""}”`),
  card("This search failed", modes(asked), h("p", { role: "alert" }, error.message)),
];

function hit({ conversation: id, owner, ref, step, source, line, offset, length, excerpt, marks, phrase }, asked) {
  return h("article.item.hit", null,
    h("div.item-head", null,
      ref ? link("reference", { id, ref, offset, length }, ref) : step && link("step", { id, step, find: phrase }, `Step ${f.whole(step)}`),
      h("span.muted", null, `${source}, line ${f.whole(line)}`),
      !asked.id && [link("conversation", { id }, id), !asked.owner && ownerLink(owner)],
      phrase.trim() && h("span.aside", null, link("trail", { id, find: phrase }, "When was it sent?"))),
    h("pre", null, withMarks(excerpt, marks)));
}

export function search(data, asked) {
  const { hits, total, offset, page } = data, { id, owner, q } = asked;
  const all = `${data.exact ? "" : "at least "}${total ? f.whole(total) : "No"} ${total === 1 ? "match" : "matches"}`;
  const isPaged = offset > 0 || data.more;
  return [
    heading(`Search for “${q}”`, `In ${id ?? (owner ? `the conversations of ${owner}` : "every conversation")}: the whole history, system prompts, pins and summaries.`),
    damage(data.damaged),
    card(isPaged && hits.length ? `${f.whole(offset + 1)}–${f.whole(offset + hits.length)} of ${all}` : all, modes(asked),
      hits.length > 0 && h("div.items", null, hits.map((each) => hit(each, asked)))),
    isPaged && h("div.controls", null,
      button("← Previous page", "search", offset > 0 && { ...asked, offset: Math.max(0, offset - page) }),
      button("Next page →", "search", data.more && { ...asked, offset: offset + page })),
  ];
}
