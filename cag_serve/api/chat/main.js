// Puts the chat on the page: over all of it at `/`, and elsewhere behind a button in the corner.

const script = document.currentScript;
const options = script.dataset;
const isThePage = options.layout === "page";
const language = languageOf(options.lang, document.documentElement.lang, ...navigator.languages);
const words = WORDS[language];
const title = options.title ?? words.title;
const server = new Server(new URL(".", script.src), isThePage ? keyOfThePage() : options.key);

/** From an address that ends in #key=..., which a browser sends to no server. */
function keyOfThePage() {
  const given = new URLSearchParams(location.hash.slice(1)).get("key");
  if (given) {
    kept.set("key", given);
    history.replaceState(null, "", location.pathname);
  }
  return given ?? kept.get("key");
}

function askForAKey(refusal, retry) {
  if (refusal.status !== 401) return null;
  const field = el("input", { type: "password", placeholder: words.key, ariaLabel: words.key, autocomplete: "off", pattern: "[ -~]+", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    server.key = field.value.trim();
    kept.set("key", server.key);
    retry();
  };
  queueMicrotask(() => field.focus());
  return [el("p", server.key ? refusal.message : words.keyNeeded), el("form", { onsubmit }, field, el("button", words.useKey))];
}

function mount() {
  const conversation = new Conversation({
    words,
    server,
    greeting: options.greeting ?? words.greeting,
    name: isThePage ? "turns" : `turns.${options.key}`,
    // The server's own page is an operator's too.
    onRefusal: isThePage ? askForAKey : () => null,
    namesCauses: isThePage,
  });
  const launcher = !isThePage && iconButton("chat", words.open, () => toggle(true));
  const panel = el("section.panel", { role: isThePage ? "main" : "dialog", ariaLabel: title, hidden: true },
    el("header",
      el("h2", title),
      iconButton("restart", words.restart, () => conversation.restart()),
      launcher && iconButton("close", words.close, () => toggle(false))),
    conversation.log,
    el("footer", conversation.box, el("p.quiet", words.notice)));

  function toggle(isOpen) {
    panel.hidden = !isOpen;
    if (launcher) launcher.hidden = isOpen;
    conversation.scrollToEnd();
    (isOpen ? conversation.field : launcher).focus();
  }

  const frame = el(isThePage ? "div.frame.page" : "div.frame.corner", { lang: language }, panel, launcher);
  if (options.color) frame.style.setProperty("--accent", options.color);
  if (!isThePage) frame.style.colorScheme = getComputedStyle(document.documentElement).colorScheme;
  frame.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && launcher && toggle(false));
  // The site's shortcuts cannot see that these keys are typed into a field.
  for (const kind of ["keydown", "keypress", "keyup"]) frame.addEventListener(kind, (event) => event.stopPropagation());

  const host = document.createElement("cag-chat");
  const root = host.attachShadow({ mode: "open" });
  const sheet = new CSSStyleSheet(); // which, unlike a <style>, a site's security policy allows
  sheet.replaceSync(STYLE);
  root.adoptedStyleSheets = [sheet];
  root.append(frame);
  document.querySelector("cag-chat")?.remove();
  document.body.append(host);
  if (isThePage) {
    document.title = title;
    document.documentElement.lang = language;
    toggle(true);
  }
}

if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", mount);
else mount();
