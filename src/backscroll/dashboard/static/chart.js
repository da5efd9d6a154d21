// Tokens per step: the request by its parts against the budget, and below it the whole history on its own scale.

import { go, h, svg } from "./dom.js";
import * as f from "./format.js";

const LEFT = 40, TOP = 20, MAIN = 250, GAP = 36, STRIP = 64, BOTTOM = 24;

// A live update draws a new chart under a pointer that has not moved, and the tooltip is then shown again from this.
let pointer = null;
addEventListener("hashchange", () => (pointer = null));

function ticks(most, count) {
  const rough = Math.max(1, most / count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((each) => each * power >= rough) * power;
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, at) => at * step);
}

function scales(data, width) {
  const right = width - (width < 560 ? 76 : 92);
  const each = (right - LEFT) / (data.last - data.first + 1);
  const most = Math.max(...data.points.map((point) => Math.max(point.budget, point.used))) * 1.06;
  const whole = Math.max(1, ...data.points.map((point) => Math.max(point.unmanaged, point.used)));
  return {
    right, most, whole, roomy: width >= 560,
    x: (step) => LEFT + (step - data.first + 0.5) * each,
    stepAt: (x) => data.first + (x - LEFT) / each - 0.5,
    y: (tokens) => TOP + MAIN * (1 - tokens / most),
    low: (tokens) => TOP + MAIN + GAP + STRIP * (1 - tokens / whole),
  };
}

// A line through the points that runs on to both edges, so that even one step is seen.
function trace(points, s, height) {
  const corners = points.map((point) => [s.x(point.step), height(point)]);
  const all = [[LEFT, corners[0][1]], ...corners, [s.right, corners.at(-1)[1]]];
  return `M${all.map((corner) => corner.map((value) => value.toFixed(1))).join("L")}`;
}

const line = (kind, points, s, height) => svg("path", { class: `line ${kind}`, d: trace(points, s, height) });
const area = (kind, points, s, height, floor) =>
  svg("path", { class: `area ${kind}`, d: `${trace(points, s, height)}V${floor}H${LEFT}Z` });
const label = (x, y, anchor, text, kind) => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

function axes(data, s) {
  const steps = ticks(data.last - data.first + 1, s.roomy ? 10 : 4);
  const stride = steps[1] ?? 1;
  const numbers = steps.map((tick) => tick + Math.ceil(data.first / stride) * stride).filter((step) => step <= data.last);
  return [
    ticks(s.most, 5).map((tokens) => [
      svg("path", { class: "grid", d: `M${LEFT},${s.y(tokens)}H${s.right}` }),
      label(LEFT - 8, s.y(tokens) + 4, "end", f.short(tokens)),
    ]),
    label(LEFT - 8, s.low(s.whole) + 4, "end", f.short(s.whole)),
    label(LEFT - 8, s.low(0) + 4, "end", "0"),
    numbers.map((step) => label(s.x(step), s.low(0) + 18, "middle", f.whole(step))),
  ];
}

function levels(points, s) {
  const last = points.at(-1);
  const named = [
    ["budget", `Budget ${f.short(last.budget)}`, (point) => point.budget],
    ["trigger", `Trigger ${f.short(last.trigger)}`, (point) => point.trigger],
  ].filter(([, , level]) => level(last)).sort((a, b) => b[2](last) - a[2](last));
  let free = 0;
  return named.map(([kind, text, level]) => {
    free = Math.max(free + 13, s.y(level(last)) + (kind === "budget" ? 0 : 2));
    return [line(`level ${kind}`, points, s, (point) => s.y(level(point))),
      label(s.right + 8, free, "start", text, `level ${kind}`)];
  });
}

function layers(points, s) {
  const parts = Object.keys(f.PARTS);
  const upTo = (point, at) => parts.slice(0, at + 1).reduce((sum, part) => sum + point[part], 0);
  return parts.map((part, at) => area(part, points, s, (point) => s.y(upTo(point, at)), s.y(0))).reverse();
}

function strip(points, s) {
  const last = points.at(-1);
  return [
    label(LEFT, s.low(s.whole) - 4, "start", s.roomy ? "The whole history, unmanaged, against what was sent" : "Whole history, and what was sent", "caption"),
    area("unmanaged", points, s, (point) => s.low(point.unmanaged), s.low(0)),
    line("unmanaged", points, s, (point) => s.low(point.unmanaged)),
    area("rounds", points, s, (point) => s.low(point.used), s.low(0)),
    line("sent", points, s, (point) => s.low(point.used)),
    label(s.right + 8, Math.min(s.low(last.unmanaged) + 4, s.low(last.used) - 11), "start", `Whole ${f.short(last.unmanaged)}`),
    label(s.right + 8, s.low(last.used) + 2, "start", `Sent ${f.short(last.used)}`, "sent"),
  ];
}

function tip(point, data) {
  const row = (name, value, part) => h("div", null, h("span", null, part && h(`i.swatch.${part}`), name), h("b", null, value));
  const compaction = data.listed.find((each) => each.step === point.step);
  return [
    row(h("b", null, `Step ${f.whole(point.step)}`), f.whole(point.used)),
    Object.entries(f.PARTS).reverse().map(([part, name]) => point[part] > 0 && row(name, f.whole(point[part]), part)),
    row("Unmanaged", f.whole(point.unmanaged)),
    point.cached != null && row("From the cache", f.percent(point.cached)),
    data.hidden_steps.includes(point.step) && row("Hidden round", ""),
    compaction && row(`Compacted: ${f.trigger(compaction.trigger).toLowerCase()}`, `from ${f.whole(compaction.tokens_before)}`),
  ];
}

function draw(data, holder) {
  const { points } = data, width = holder.clientWidth, s = scales(data, width), height = s.low(0) + BOTTOM;
  const cursor = svg("path", { class: "cursor" }), popup = h("div.tip", { hidden: true });
  const nearest = (event) => {
    const step = s.stepAt(event.clientX - holder.getBoundingClientRect().left);
    return points.reduce((best, point) => (Math.abs(point.step - step) < Math.abs(best.step - step) ? point : best));
  };
  const onpointermove = (event) => {
    pointer = { clientX: event.clientX, clientY: event.clientY };
    const point = nearest(event), x = s.x(point.step);
    cursor.setAttribute("d", `M${x},${TOP}V${s.low(0)}`);
    popup.replaceChildren(h("section", null, tip(point, data)));
    popup.hidden = false;
    popup.style.left = `${Math.max(0, x > width / 2 ? x - popup.offsetWidth - 12 : x + 12)}px`;
  };
  const onpointerleave = () => {
    pointer = null;
    cursor.removeAttribute("d");
    popup.hidden = true;
  };
  const onclick = (event) => go("step", { id: data.id, step: nearest(event).step });
  const fits = points.filter((point, at) => !at || points[at - 1].unmanaged <= s.most);
  const picture = svg("svg", { width, height, role: "img", "aria-label": "Tokens per step", onpointermove, onpointerleave, onclick },
    axes(data, s),
    layers(points, s),
    line("sent", points, s, (point) => s.y(point.used)),
    levels(points, s),
    // A nested picture clips the unmanaged curve where it leaves the top.
    svg("svg", { y: TOP, width, height: MAIN, viewBox: `0 ${TOP} ${width} ${MAIN}` },
      line("unmanaged", points.slice(0, points.indexOf(fits.at(-1)) + 2), s, (point) => s.y(point.unmanaged))),
    data.marks.map(([step, trigger]) => svg("path", { class: `mark ${trigger}`, d: `M${s.x(step) - 4.5},6h9l-4.5,8z` })),
    data.hidden_steps.map((step) => svg("circle", { class: "hidden-round", cx: s.x(step), cy: 18, r: 3 })),
    strip(points, s),
    cursor);
  holder.replaceChildren(picture, popup);
  if (pointer && picture.contains(document.elementFromPoint(pointer.clientX, pointer.clientY))) onpointermove(pointer);
}

export function chart(data) {
  const holder = h("div.chart", { style: { height: `${TOP + MAIN + GAP + STRIP + BOTTOM}px` } });
  const observer = new ResizeObserver(() => {
    if (holder.isConnected) draw(data, holder);
    else observer.disconnect();
  });
  observer.observe(holder);
  const triggers = [...new Set(data.marks.map(([, trigger]) => trigger))];
  return [holder, h("ul.legend.below", null,
    Object.entries(f.PARTS).map(([part, name]) => h("li", null, h(`i.swatch.${part}`), name)),
    h("li", null, h("i.dashes"), "Unmanaged"),
    data.hidden_steps.length > 0 && h("li", null, h("i.swatch.hidden-round"), "Hidden round"),
    triggers.map((trigger) => h("li", null, h(`i.mark.${trigger}`), `Compaction: ${f.trigger(trigger).toLowerCase()}`)))];
}
