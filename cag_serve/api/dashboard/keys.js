// Keys that are made while the server runs, and what is left of today's budgets.

import { button, confirm, form, notify } from "./actions.js";
import { get, send } from "./api.js";
import { el, show } from "./dom.js";
import { moment, money } from "./format.js";
import { badge, card, empty, pager, paging, table } from "./parts.js";

export const title = "Keys";
export const question = "Who may ask, and how much may they spend?";

export function open(root, { tenant }) {
  const [made, listed, budgets, warning] = [el("div", { id: "made" }), el("section.card", { id: "listed" }), el("div"), el("p.warn")];
  root.append(card("Make a key", maker(tenant, (key) => show(made, secretOf(key))), made, warning), listed, budgets);
  return async () => {
    const reply = await get("keys", { tenant });
    const { limit, offset } = paging();
    const spent = ({ spent_today, spend_per_day }) =>
      spend_per_day != null && el("span", { className: spent_today >= spend_per_day ? "bad" : "" },
        `${money(spent_today, reply.currency)} of ${money(spend_per_day, reply.currency)}`);
    show(warning, reply.warning);
    show(listed,
      el("h2", "Keys"),
      reply.total ? keyTable(reply.data.slice(offset, offset + limit), spent) : empty("No key has been made here"),
      pager(reply.total),
      el("p.quiet.small", "The keys in auth.keys are not listed. They change with the config."));
    show(budgets, reply.budgets.length > 0 && card("Tenants' budgets", table([
      { title: "Tenant", kind: "main", cell: (budget) => budget.tenant },
      { title: "Spent today (UTC)", kind: "number", cell: spent },
    ], reply.budgets)));
  };
}

function maker(tenant, onMade) {
  const fields = {};
  const field = (name, label, properties) => {
    fields[name] = el("input", properties);
    return el("label.stack", { style: { gap: ".2rem" } }, el("span.quiet", label), fields[name]);
  };
  const listIn = ({ value }) => (value.trim() ? value.split(",").map((each) => each.trim()).filter(Boolean) : null);
  const make = async ({ target }) => {
    onMade(await send("POST", "keys", {
      tenant: fields.tenant.value.trim(),
      name: fields.name.value.trim() || null,
      origins: listIn(fields.origins),
      collections: listIn(fields.collections),
      expires: fields.expires.value ? new Date(fields.expires.value).toISOString() : null,
      spend_per_day: fields.spend.value ? Number(fields.spend.value) : null,
    }));
    target.reset();
  };
  return form(make,
    el("div.columns",
      field("tenant", "For the tenant", { defaultValue: tenant ?? "default", required: true }),
      field("name", "Name", { placeholder: "What it is for" }),
      field("origins", "Sites, which make it a public key", { placeholder: "https://example.com, https://www.example.com" }),
      field("collections", "Collections it may read", { placeholder: "All" }),
      field("spend", "Spend per day", { type: "number", min: 0, step: "any", placeholder: "No cap; a public key gets a default" }),
      field("expires", "Expires", { type: "datetime-local" })),
    el("div.controls", { style: { marginTop: ".9rem" } }, el("button.primary", "Make key")));
}

function secretOf({ key, origins }) {
  const text = origins ? `<script src="${location.origin}/widget.js" data-key="${key}" async></script>` : key;
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    notify("Copied.");
  };
  return [
    el("p", el("strong", "Copy it now: it is not shown again. "), origins && `Put this tag on a page of ${origins.join(" or ")}.`),
    el("pre", text),
    navigator.clipboard && button("Copy", copy),
  ];
}

function keyTable(keys, spent) {
  return table([
    { title: "Key", kind: "main", cell: (key) => [el("strong", key.name), " ", el("code", `…${key.ending}`), " ", key.origins && badge("public", "info")] },
    { title: "Tenant", cell: (key) => key.tenant },
    { title: "Sites", cell: (key) => key.origins?.join(", ") },
    { title: "Reads", cell: (key) => key.collections?.join(", ") ?? "All" },
    { title: "Expires", cell: (key) => (key.expired ? badge("expired", "bad") : key.expires && moment(key.expires)) },
    { title: "Spent today (UTC)", kind: "number", cell: spent },
    { title: "", cell: (key) => button("Revoke", () => revoke(key), "danger") },
  ], keys);
}

async function revoke({ id, name, ending, tenant, origins }) {
  const who = origins ? `The chat on ${origins.join(" and ")} stops working with it.` : "Every request with it is refused.";
  if (!(await confirm(`Revoke ${name ?? `the key …${ending}`}?`, `${who} The answers stored for ${tenant} stay. This cannot be undone.`, "Revoke"))) return;
  await send("DELETE", `keys/${id}`);
  notify("The key is revoked on every replica.");
}
