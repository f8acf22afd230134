// The shell: navigation, the pickers, signing in, and keeping the open view current.

import { adminKey, get, Refused } from "./api.js";
import * as documents from "./documents.js";
import { el, show } from "./dom.js";
import * as entries from "./entries.js";
import * as explain from "./explain.js";
import * as fixes from "./fixes.js";
import * as keys from "./keys.js";
import * as overview from "./overview.js";
import { empty } from "./parts.js";
import * as requests from "./requests.js";
import * as review from "./review.js";
import { go, href, PERIODS, route } from "./route.js";

const VIEWS = { overview, requests, explain, review, entries, fixes, documents, keys };
const EVERY = 5000; // ms
const REST = 10; // times as long as a load took, so that a slow server is asked less often
const LONGEST_REST = 15e3; // ms
const $ = (selector) => document.querySelector(selector);

let opened; // the view on the screen
let tenants = [];

function open() {
  const place = route();
  if (!Object.hasOwn(VIEWS, place.view)) return location.replace(href("overview"));
  const view = VIEWS[place.view];
  opened?.leaving.abort();
  document.title = `${view.title} · cag_serve`;
  $("h1").textContent = view.title;
  $("#question").textContent = view.question;
  $("#period").hidden = !view.usesPeriod;
  showChoices();

  const root = el("div.view", { id: place.view });
  const leaving = new AbortController();
  $("main").replaceChildren(root);
  $("main").ariaBusy = true;
  show($("#missing"));
  scrollTo(0, 0);
  opened = { root, leaving, load: view.open(root, { ...place, signal: leaving.signal }) };
  refresh();
}

function showChoices() {
  const { view, tenant, period } = route();
  const option = (value, label, chosen) => el("option", { value, defaultSelected: value === (chosen ?? "") }, label);
  const names = [...new Set([...tenants, tenant].filter(Boolean))];
  show($("nav"), Object.entries(VIEWS).map(([name, { title }]) =>
    el("a", { href: href(name), ariaCurrent: name === view ? "page" : null }, title)));
  show($("#tenant"), option("", "All tenants", tenant), names.map((name) => option(name, name, tenant)));
  show($("#period"), Object.entries(PERIODS).map(([name, { label }]) => option(name, label, period)));
}

/** One load at a time, so that an older reply never overwrites a newer one. */
async function refresh() {
  const view = opened;
  view.isDue = true;
  if (view.isLoading) return;
  view.isLoading = true;
  while (view.isDue && view === opened) {
    view.isDue = false;
    const failure = await load(view).catch((error) => error);
    if (view === opened) showStanding(view, failure);
  }
  view.isLoading = false;
}

async function load(view) {
  const began = Date.now();
  const [known] = await Promise.all([get("tenants"), view.load()]);
  tenants = known.data;
  view.loadedAt = new Date();
  view.restsUntil = Date.now() + Math.min(REST * (Date.now() - began), LONGEST_REST);
  showChoices();
}

function showStanding(view, failure) {
  const needsKey = failure instanceof Refused && failure.needsKey;
  const isMissing = failure?.status === 404;
  const isOut = Boolean(failure) && !needsKey && !isMissing;
  $("main").ariaBusy = false;
  $("#login").hidden = !needsKey;
  $("#login [role=alert]").textContent = needsKey ? refusalOf(failure) : "";
  $("main").hidden = $("#pickers").hidden = needsKey;
  $("#sign-out").hidden = needsKey || !adminKey.get();
  $("#outage").hidden = !isOut;
  $("main").classList.toggle("outdated", isOut);
  show($("#missing"), isMissing && empty("Not found", failure.message));
  view.root.hidden = isMissing;
  if (isOut) {
    const age = view.loadedAt ? `What you see is from ${view.loadedAt.toLocaleTimeString()}, and may be out of date.` : "";
    show($("#outage"), el("strong", failure.message), ` ${age} Trying again every ${EVERY / 1000} seconds.`);
  }
  if (failure && !(failure instanceof Refused)) reportError(failure);
}

function refusalOf({ status, message }) {
  if (status === 403) return message;
  return adminKey.get() ? "That key is not known." : "";
}

function choose(name) {
  return ({ target }) => {
    const { view, params } = route();
    go(view, null, { ...params, offset: null, [name]: target.value });
  };
}

$("#tenant").onchange = choose("tenant");
$("#period").onchange = choose("period");
$("#login").onsubmit = (event) => {
  event.preventDefault();
  adminKey.set($("#login input").value.trim());
  $("#login").reset();
  open();
};
$("#sign-out").onclick = () => {
  sessionStorage.clear();
  location.reload();
};
addEventListener("hashchange", open);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => {
  const isWatched = !document.hidden && $("#login").hidden;
  if (isWatched && !opened.isLoading && !(Date.now() < opened.restsUntil)) refresh();
}, EVERY);
open();
