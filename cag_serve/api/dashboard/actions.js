// What happens when the operator acts: buttons, forms, confirmations, notices and drafts.

import { el } from "./dom.js";

const NOTICE_LASTS = 12e3; // ms

/** Has the shell load the present view's data again. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** A message in the corner of the screen. An error stays until it is closed. */
export function notify(text, { isError = false, undo } = {}) {
  const close = () => notice.remove();
  const notice = el(isError ? "div.notice.error" : "div.notice", { role: isError ? "alert" : "status" },
    el("span", text),
    undo && button("Undo", async () => {
      await undo();
      close();
    }),
    el("button.link", { onclick: close, ariaLabel: "Close" }, "✕"));
  const notices = document.getElementById("notices");
  notices.replaceChildren(...[...notices.children].slice(-2), notice);
  if (!isError) setTimeout(close, NOTICE_LASTS);
}

/** An event handler that runs once at a time, shows its failure, and then refreshes the view. */
export function action(work) {
  let isRunning = false;
  return async (event) => {
    event?.preventDefault();
    if (isRunning) return;
    isRunning = true;
    document.querySelectorAll(".notice.error").forEach((notice) => notice.remove());
    document.body.classList.add("busy");
    try {
      await work(event);
    } catch (error) {
      notify(error.message, { isError: true });
    }
    document.body.classList.remove("busy");
    isRunning = false;
    refresh();
  };
}

/** The style is "", "primary", "danger" or "link". */
export function button(label, work, style = "") {
  return el("button", { type: "button", className: style, onclick: action(work) }, label);
}

export function form(work, ...children) {
  return el("form", { onsubmit: action(work) }, children);
}

/** Resolves to whether the operator agreed. The body says whom the act affects. */
export function confirm(title, body, label, style = "danger") {
  const dialog = el("dialog", el("form", { method: "dialog" },
    el("h2", title),
    el("div", body),
    el("div.controls.end", el("button", { autofocus: true }, "Cancel"), el("button", { className: style, value: "yes" }, label))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** A field whose edits survive refreshes and reloads, until `discard()`, which returns a way to bring any back. */
export function draft(key, initial, properties = {}, tag = "textarea") {
  const name = `cag.draft.${key}`;
  const field = el(tag, { ...properties, value: sessionStorage.getItem(name) ?? initial ?? "", dataset: { key } });
  field.addEventListener("input", () => sessionStorage.setItem(name, field.value));
  field.discard = () => {
    const text = sessionStorage.getItem(name);
    sessionStorage.removeItem(name);
    return text && (() => sessionStorage.setItem(name, text));
  };
  return field;
}
