// Shows the page that the address names, and shows it again when the store changes.

import { conversation, DEFAULT_SPAN } from "./conversation.js";
import { address, go, h, link, nodes, query } from "./dom.js";
import { failedSearch, reference, search } from "./history.js";
import { overview, owners } from "./overview.js";
import { step } from "./step.js";
import { trail } from "./trail.js";

const PAGES = { overview, owners, conversation, step, reference, search, trail };
const REST = 4; // After a live update, the server rests for this many times as long as the update took.
const main = document.querySelector("main"), live = document.querySelector("#live"), form = document.querySelector("#search");
const places = new Map();
let latest = 0, loading = 0, stale = false, pressed = false, restUntil = 0, changes = null;
let searched = null; // The last search, whose mode and reach the next one keeps.

function route() {
  const [, name, values] = location.hash.match(/^#\/(\w+)\??(.*)$/) ?? [];
  const page = Object.hasOwn(PAGES, name) ? name : "overview";
  const defaults = page === "conversation" ? { span: DEFAULT_SPAN } : {};
  return { page, asked: { ...defaults, ...Object.fromEntries(new URLSearchParams(values)) } };
}

async function build({ page, asked }) {
  const response = await fetch(`api/${page}?${query(asked)}`).catch(() => null);
  if (!response) throw new Error("The server does not answer. Is backscroll ui still running?");
  const isJson = response.headers.get("content-type") === "application/json";
  if (!response.ok) throw new Error(isJson ? (await response.json()).error : await response.text());
  return PAGES[page](await response.json(), asked);
}

const failure = (error) =>
  h("section.card.empty", { role: "alert" }, h("h1", null, "This cannot be shown"), h("p.muted", null, error.message), link("overview", {}, "Back to the overview"));

// The keyboard stays on the control that it was on, or on its like in the new page, so that Enter pages through steps.
function refocus(old) {
  const likes = [...main.querySelectorAll(old.localName)].filter((each) => each.className === old.className);
  const isSame = (each) => (old.name ? each.name === old.name : each.href === old.href && each.textContent === old.textContent);
  const same = old.isConnected ? old : likes.find(isSame);
  const next = same ?? (old.matches(".controls *, .choices *, th *") && likes.find((each) => each.textContent === old.textContent));
  (next || main.querySelector("h1")).focus({ preventScroll: true });
  if (next && next !== old && next.type === "search") next.setSelectionRange(next.value.length, next.value.length);
}

async function show({ again = false } = {}) {
  const mine = ++latest, wanted = route(), began = performance.now();
  loading++;
  const content = await build(wanted).catch((error) => (wanted.page === "search" ? failedSearch(error, wanted.asked) : failure(error)));
  loading--;
  restUntil = performance.now() + REST * (performance.now() - began);
  if (mine !== latest) return false;
  const focused = main.contains(document.activeElement) && document.activeElement;
  // A step's items and an original never change, so they stay as the reader has them.
  const settled = again && main.querySelector(".settled"), top = scrollY;
  const fields = again ? [...main.querySelectorAll("input")] : [];
  main.replaceChildren(...nodes([content]));
  for (const field of fields) main.querySelector(`input[name=${field.name}]`)?.form.replaceWith(field.form);
  if (settled) main.querySelector(".settled")?.replaceWith(settled);
  main.removeAttribute("aria-busy");
  if (focused) refocus(focused);
  if (again) scrollTo(0, top);
  return true;
}

// Opening a hit must not narrow the next search, so the last one's reach stays chosen until the user leaves for a list.
function offerScopes(page, asked) {
  if (page === "search") searched = asked;
  else if (page === "overview" || page === "owners") searched = null;
  const { id } = asked, owner = asked.owner ?? searched?.owner, last = searched ?? asked;
  const option = (text, values, selected) => h("option", { value: JSON.stringify(values), selected: Boolean(selected) }, text);
  form.scope.replaceChildren(...nodes([
    option("Everywhere", {}, true),
    owner && option(`Owner ${owner}`, { owner }, last.owner),
    id && option("This conversation", { id }, last.id)]));
  form.q.value = searched?.q ?? "";
}

async function navigate() {
  const { page, asked } = route();
  const here = { step: `Step ${asked.step}`, reference: asked.ref, search: "Search", trail: "Find", owners: "Owners" }[page];
  document.querySelector("#trail").replaceChildren(...nodes([
    asked.id && h("span.clip", null, link("conversation", { id: asked.id }, asked.id)), here && h("span", null, here)]));
  document.title = [here, asked.id, "Backscroll"].filter(Boolean).join(" · ");
  offerScopes(page, asked);
  main.setAttribute("aria-busy", "true");
  // An entry of the browser's history has no state until its first visit. Going back finds the place that was left.
  const place = history.state && places.get(location.href);
  history.replaceState(true, "");
  if (!(await show())) return;
  scrollTo(0, place ?? 0);
  if (place == null) document.querySelector("#target")?.scrollIntoView({ block: "center" });
}

// A page is not replaced under a selection or typing, and the header then says so.
function pause() {
  const field = main.querySelector("input:focus");
  if (field && field.value !== field.defaultValue) return "Paused while you type";
  return !getSelection().isCollapsed && "Paused while text is selected";
}

const isConnected = () => changes?.readyState === EventSource.OPEN;

function tell(className, textContent) {
  if (live.textContent !== textContent) Object.assign(live, { className, textContent });
}

function refresh() {
  const paused = pause();
  if (isConnected()) tell(paused ? "paused" : "on", paused || "Live");
  if (!stale || paused || loading || pressed || performance.now() < restUntil) return;
  stale = false;
  show({ again: true });
}

// A browser allows few connections to one host, so a hidden tab gives its own up.
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("api/changes");
  changes.onopen = refresh;
  changes.onerror = () => tell("", "Offline");
  changes.onmessage = (message) => {
    const { changed } = JSON.parse(message.data), { id } = route().asked;
    stale ||= !changed || !id || changed.includes(id);
  };
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const wanted = { ...JSON.parse(form.scope.value), q: form.q.value, mode: searched?.mode };
  if (location.hash === address("search", wanted)) show();
  else go("search", wanted);
});
form.scope.addEventListener("change", () => route().page === "search" && form.requestSubmit());
history.scrollRestoration = "manual";
addEventListener("hashchange", ({ oldURL }) => {
  places.set(oldURL, scrollY);
  navigate();
});
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(type, () => (pressed = type === "pointerdown"));
}
document.addEventListener("visibilitychange", listen);
setInterval(refresh, 500);
setInterval(() => (stale ||= isConnected()), 30_000); // Times such as "2 min ago" grow old by themselves.
navigate();
listen();
