import { button, confirm, draft, form, notify } from "./actions.js";
import { get, query, send } from "./api.js";
import { el, show } from "./dom.js";
import { count, whole } from "./format.js";
import { badge, card, empty, facts, link, pager, paging, searchBox, table } from "./parts.js";
import { go, href, route } from "./route.js";

export const title = "Documents";
export const question = "What does the model answer from?";

const MOST_SKIPPED = 5;

const pathOf = (id) => `documents/${encodeURIComponent(id)}`;
const readersOf = ({ tenants }) => (tenants ? tenants.join(", ") || "no tenant" : "every tenant");

export function open(root, place) {
  if (!place.id) return openList(root, place);
  return place.params.edit ? openEditor(root, place) : openOne(root, place);
}

function openList(root, { tenant, params }) {
  const list = el("div");
  const adder = (kind, label) => button(label, () => go("documents", null, { add: kind }), kind === "file" ? "primary" : "");
  if (params.add) root.append(params.add === "text" ? writing(tenant) : uploading(tenant));
  root.append(card(null, el("div.heading", searchBox("Search ids and titles"), !params.add && el("div.controls", adder("text", "Write"), adder("file", "Upload"))), list));
  return async () => {
    const { q } = route().params;
    const { data, total } = await get("documents", { q, tenant, ...paging() });
    const none = q ? empty("No document matches") : empty("No documents", "Upload one, or name a folder in knowledge.sources. Without any, this is a cache in front of plain chat.");
    show(list, total ? table([
      { title: "Document", kind: "main", cell: (each) => [link(href("documents", each.id), each.title || each.id), each.draft && [" ", badge("draft", "warn")], el("div.quiet.small", each.id)] },
      { title: "Collection", cell: (each) => each.collection },
      { title: "Read by", cell: readersOf },
      { title: "Chunks", kind: "number", cell: (each) => whole(each.chunks) },
      { title: "Stored answers", kind: "number", cell: (each) => whole(each.wordings) },
    ], data) : none, pager(total));
  };
}

function openOne(root, { id, tenant }) {
  return async () => {
    const found = await get(pathOf(id), { tenant, ...paging() });
    const chunk = ({ label, page, text }) => el("article", el("strong", label), page && el("span.quiet", ` · page ${page}`), el("p.quote", text));
    show(root,
      card(null,
        el("div.heading", el("h2", found.title || id), el("div.controls", link(href("documents"), "All documents"),
          found.chunks > 0 && button("Edit", () => go("documents", id, { edit: "text" })), button("Delete", () => remove(id), "danger"))),
        facts([
          ["Id", id], ["Read by", readersOf(found)], ["Collection", found.collection], ["Type", found.type],
          ["Version", found.version], ["Status", found.draft && "draft"], ["Address", found.url],
          [tenant ? `Stored answers of ${tenant}` : "Stored answers", whole(found.wordings)],
        ])),
      card(`As the model sees it: ${count(found.chunks, "chunk")}`,
        found.chunks ? found.data.map(chunk) : el("p.quiet", "It has no text of its own. An archive's files are listed as documents."),
        pager(found.chunks)));
  };
}

function openEditor(root, { id }) {
  return async () => {
    if (root.firstChild) return; // the form is not drawn again under its writer
    const found = await get(pathOf(id), { limit: 1, text: true });
    if (found.text == null) return show(root, card(null, empty("It is too large to edit here", "Upload a new version instead.")));
    const text = draft(`document.edit.${id}`, found.text, { className: "page", ariaLabel: "Text", required: true });
    const leave = () => go("documents", id);
    async function save() {
      const { wordings } = await get(pathOf(id), { limit: 1 });
      const effect = `It is read by ${readersOf(found)}, and stays so. Up to ${count(wordings, "stored answer")} will be outdated.`;
      if (!await confirm(`Save ${id}?`, effect, "Save", "primary")) return;
      stored(await send("PUT", pathOf(id), { text: text.value }));
      text.discard();
      leave();
    }
    show(root, card(`Edit ${found.title || id}`, form(save,
      el("p.quiet", "If this page comes from a folder or a site, its next change there replaces your edit."),
      !found.text_is_whole && el("p.warn", "This text is pieced together from its chunks. Check it before you save."),
      text,
      el("div.controls", el("button.primary", "Save"), cancelling([text], leave)))));
  };
}

async function remove(id) {
  const found = await get(pathOf(id), { limit: 1 });
  const effect = `It is read by ${readersOf(found)}, and ${count(found.wordings, "stored answer")} will be outdated. This cannot be undone.`;
  if (!await confirm(`Delete ${id}?`, effect, "Delete")) return;
  await send("DELETE", pathOf(id));
  notify(`Deleted ${id}.`);
  go("documents");
}

function uploading(tenant) {
  const chooser = el("input", { type: "file", multiple: true, required: true, ariaLabel: "Files" });
  async function upload() {
    const problems = [];
    for (const file of chooser.files) {
      // Without its type, since browsers guess that badly and the name says it.
      await put(file.name, tenant, new Blob([file])).catch((error) => problems.push(`${file.name}: ${error.message}`));
    }
    if (problems.length) throw new Error(problems.join("\n"));
    go("documents");
  }
  return card("Upload files", form(upload, el("div.controls", chooser), submitting("Upload", tenant, [])));
}

function writing(tenant) {
  const name = draft(`document.id.${tenant ?? ""}`, "", { placeholder: "Its id, such as warranty.md", ariaLabel: "Id", required: true, pattern: ".*[^.\\s].*" }, "input");
  const text = draft(`document.text.${tenant ?? ""}`, "", { placeholder: "Its text, in Markdown", ariaLabel: "Text", required: true, rows: 8 });
  async function save() {
    const id = await put(name.value.trim(), tenant, { text: text.value });
    if (!id) return;
    name.discard();
    text.discard();
    go("documents", id);
  }
  return card("Write a document", form(save, el("div.controls", name), text, submitting("Save", tenant, [name, text])));
}

function submitting(label, tenant, drafts) {
  return el("div.controls", el("button.primary", label), cancelling(drafts, () => go("documents")),
    el("span.quiet", tenant ? `Only ${tenant} will read it.` : "Every tenant will read it. Pick a tenant above to keep it to one."));
}

function cancelling(drafts, leave) {
  return button("Cancel", () => {
    const address = location.hash;
    const restorers = drafts.map((field) => field.discard()).filter(Boolean);
    leave();
    const undo = () => {
      restorers.forEach((restore) => restore());
      location.hash = address;
    };
    if (restorers.length) notify("The draft is discarded.", { undo });
  });
}

/** Resolves to the id under which it was stored, if it was. Many tenants have a faq.pdf, so the server picks that. */
async function put(name, tenant, body) {
  const former = await get(pathOf(name), { for: tenant, limit: 1 }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  if (former) {
    const readers = `It is read by ${readersOf(former)} now, and will be read by ${tenant ?? readersOf(former)}.`;
    const isShared = tenant && (!former.tenants || former.tenants.length > 1);
    const said = [
      el("p", `${readers} Up to ${count(former.wordings, "stored answer")} will be outdated.`),
      isShared && el("p.bad", "The other tenants will lose it. To replace it for all its readers, choose All tenants first."),
    ];
    if (!await confirm(`Replace ${former.id}?`, said, "Replace")) return null;
  }
  return stored(await send("PUT", pathOf(name) + query({ for: tenant, as: body instanceof Blob ? "file" : null }), body));
}

function stored({ id, chunks, skipped = {} }) {
  const left = Object.entries(skipped).map(([member, why]) => `\nSkipped ${member}: ${why}.`);
  notify(`Stored ${id}, in ${count(chunks, "chunk")}.${left.slice(0, MOST_SKIPPED).join("")}`);
  return id;
}
