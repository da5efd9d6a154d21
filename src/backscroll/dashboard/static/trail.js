// Did the model see this text? The answer for one step, and the text's way through all of them.

import { address, h, link } from "./dom.js";
import * as f from "./format.js";
import { button, card, heading, linked, marked, textField } from "./widgets.js";

const MOST_PLACES = 12;
const SHADOW = "In a shadow run the model saw the whole history. This is what Backscroll would have sent.";

const stepsOf = ({ first, last }) => (first === last ? `Step ${f.whole(first)}` : `Steps ${f.whole(first)}–${f.whole(last)}`);
const tone = (span) => (!span.sent ? "free" : span.ref && span.ref === span.origin ? "whole" : "quoted");

function band(id, find, spans, step) {
  const count = spans.at(-1).last, origin = spans.find((span) => tone(span) === "whole")?.ref;
  return h("div.band", null,
    h("div.stack", null, spans.map((span) =>
      h(`a.${tone(span)}`, { href: address("step", { id, step: span.first, find }), title: stepsOf(span), tabindex: -1, style: { flexGrow: span.last - span.first + 1 } }))),
    step && h("i.mark.threshold.here", { title: `Step ${step}`, style: { left: `${(100 * (step - 0.5)) / count}%` } }),
    h("ul.legend", null, Object.entries({ ...(origin && { whole: `Sent in ${origin}, where it first came` }), quoted: origin ? "Sent only elsewhere" : "Sent", free: "Not sent" })
      .map(([kind, name]) => h("li", null, h(`i.swatch.${kind}`), name))));
}

function state(id, span, earlier) {
  if (!span.sent) return h("b", null, "Not sent.");
  const returns = earlier.length > 1 && !earlier.at(-1).sent;
  return [h("b", null, returns ? "Came back" : "Sent"), linked(id, ` in ${span.description}.`)];
}

export function trail({ id, text: find, steps, shadow }) {
  const sent = steps.reduce((sum, span) => sum + (span.sent ? span.last - span.first + 1 : 0), 0);
  return [
    heading(`When was “${find}” sent?`, shadow ? SHADOW : "Only what reached the provider counts.", textField("find", "Another text", "trail", { id, find })),
    card(`Sent in ${f.whole(sent)} of ${f.counted(steps.at(-1)?.last ?? 0, "step")}`, null,
      steps.length > 0 && band(id, find, steps),
      h("ul.spans", null, steps.map((span, at) =>
        h("li", null, link("step", { id, step: span.first, find }, stepsOf(span)),
          h("p", null, state(id, span, steps.slice(0, at)), span.why.map((why) => h("span.muted", null, " ", linked(id, why)))))))),
  ];
}

export function answer(id, found) {
  const { text: find, step, where } = found;
  const place = ({ description, ref, matches, excerpt }) =>
    h("li.finding", null,
      h("div.finding-head", null, `In ${description}`, ref && link("reference", { id, ref }, ref), matches > 1 && h("span.muted", null, `${f.whole(matches)} times`)),
      h("pre", null, marked(excerpt, found.spellings)));
  const section = card(`${found.sent ? "Sent" : "Not sent"} at step ${f.whole(step)}: “${find}”`, button("In every step →", "trail", { id, find }),
    found.shadow && h("p.notice", null, SHADOW),
    found.refused && h("p.notice", null, "The provider refused this request, so the model saw none of it."),
    h("ul.findings", null,
      where.slice(0, MOST_PLACES).map(place),
      where.length > MOST_PLACES && h("li.muted", null, `And in ${f.counted(where.length - MOST_PLACES, "more place")}, marked below.`),
      found.why_not.length > 0 && h("li.finding.active", null, found.why_not.map(({ message }) => h("p", null, linked(id, message))))),
    band(id, find, found.steps, step));
  section.id = "answer";
  return section;
}
