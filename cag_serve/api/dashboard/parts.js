// The pieces from which the views are put together.

import { button, refresh } from "./actions.js";
import { el } from "./dom.js";
import { whole } from "./format.js";
import { href, remember, route } from "./route.js";

export const PAGE = 20;

export const card = (title, ...children) => el("section.card", title && el("h2", title), children);
export const empty = (title, advice) => el("div.empty", el("strong", title), advice && el("p.quiet", advice));
export const tile = (name, value, note, tone = "") =>
  el("div.tile", el("span.quiet", name), el("strong", { className: tone }, value), el("span.quiet", note));
export const link = (address, ...children) => el("a", { href: address }, children);

export const failures = ({ failed }) =>
  failed > 0 && tile("Failed", whole(failed), link(href("requests", null, { cache: "failed" }), "See their errors"), "bad");

/** The tone is "good", "warn", "bad", "info" or "". */
export const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);

/** Names and values. A pair with no value is left out. */
export function facts(pairs) {
  const given = pairs.filter((pair) => pair && (pair[1] || pair[1] === 0));
  return el("dl.facts", given.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

/** A column is { title, cell: (row) => children, kind: "number" | "main" }. Narrow screens stack the cells. */
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  const heading = ({ title, kind = "" }) => el("th", { className: kind }, title);
  const cells = (row) => shown.map(({ title, cell, kind = "" }) => el("td", { className: kind, dataset: { title } }, cell(row)));
  return el("table", el("thead", el("tr", shown.map(heading))), el("tbody", rows.map((row) => el("tr", cells(row)))));
}

/** The `limit` and `offset` of the page that the address names. */
export function paging(name = "offset") {
  return { limit: PAGE, offset: Math.max(parseInt(route().params[name]) || 0, 0) };
}

export function pager(total, name = "offset") {
  const { offset } = paging(name);
  const turnTo = (start) => remember({ [name]: start > 0 ? start : null });
  if (offset && offset >= total) { // its last item has gone
    turnTo(Math.floor((total - 1) / PAGE) * PAGE);
    refresh();
  }
  const turner = (label, start, disabled) => Object.assign(button(label, () => turnTo(start)), { disabled });
  return total > PAGE && el("div.controls.end.pager",
    el("span.quiet", `${whole(offset + 1)} to ${whole(Math.min(offset + PAGE, total))} of ${whole(total)}`),
    turner("Previous", offset - PAGE, !offset),
    turner("Next", offset + PAGE, offset + PAGE >= total));
}

/** A box whose text is the address's parameter `q`. */
export function searchBox(label) {
  const input = el("input", { type: "search", placeholder: label, ariaLabel: label, value: route().params.q ?? "" });
  const onsubmit = (event) => {
    event.preventDefault();
    remember({ q: input.value.trim(), offset: null });
    refresh();
  };
  return el("form.controls", { onsubmit, role: "search" }, input, el("button", "Search"));
}
