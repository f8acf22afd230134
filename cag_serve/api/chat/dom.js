// Builds nodes. Strings become text, so nobody's markup is ever parsed.

/** el("a.quiet", { href }, "text", [more]). Children that are null, false or "" are left out. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.classList.add(...classes);
  fill(node, ...children);
  return Object.assign(node, properties);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Just the text, unless the address is a page, an email address or a phone number. */
function link(address, children, base) {
  let url;
  try {
    url = new URL(address, base);
  } catch {
    return children;
  }
  if (!["https:", "http:", "mailto:", "tel:"].includes(url.protocol)) return children;
  return el("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer nofollow" }, children);
}

const ICONS = {
  chat: "M4 5h16v12H10l-4 4v-4H4z",
  close: "M6 6l12 12M18 6L6 18",
  restart: "M12 5v14M5 12h14",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  up: "M4 11h4v9H4zM8 11l3-7h2l1 2-1 4h6l1 2-2 8H8",
  down: "M4 13h4V4H4zM8 13l3 7h2l1-2-1-4h6l1-2-2-8H8",
};

function iconButton(icon, label, onclick) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.ariaHidden = true;
  path.setAttribute("d", ICONS[icon]);
  svg.append(path);
  return el(`button.icon.${icon}`, { type: "button", title: label, ariaLabel: label, onclick }, svg);
}

/** This tab's storage, which a browser may withhold. */
const kept = {
  get(name) {
    try {
      return JSON.parse(sessionStorage.getItem(`cag.chat.${name}`));
    } catch {
      return null;
    }
  },
  set(name, value) {
    try {
      sessionStorage.setItem(`cag.chat.${name}`, JSON.stringify(value));
    } catch {
      // The chat then lasts as long as the page.
    }
  },
};
