// Markdown as nodes. HTML stays text, and an image is only a link, so an answer loads nothing.

const DEEPEST = 8; // levels of lists and quotations
const FENCE = /^( *)(`{3,}|~{3,})[^`]*$/;
const HEADING = /^ {0,3}#{1,6} (.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTATION = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+•]|(\d{1,9})[.)]) +/;
const UNDER_HEADINGS = /^(?=.*\|)(?=.*-)[ |:-]+$/;

// Every repetition is bounded, so that no text can stall the page.
const SPANS = new RegExp([
  /\\(?<escaped>[!-/:-@[-`{-~])/,
  /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
  /!?\[(?<label>[^[\]\n]{0,300})\]\((?<address>(?:[^\s()]|\([^\s()]{0,100}\)){1,1000})(?: "[^"\n]{0,200}")?\)/,
  /\[(?<cited>\d{1,2}(?:, ?\d{1,2}){0,9})\]/,
  /(?<url>https?:\/\/[\w\-./?#%&=+~:@!$,;]{0,1000}[\w/#=-])/,
  /(?<email>\b\w[\w.+-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5})/,
  /\*\*(?<strong>\S.{0,1000}?)\*\*(?!\*)/,
  /\B\*(?<emphasis>[^\s*](?:[^*\n]{0,500}[^\s*])?)\*\B/,
  /\b_(?<underscored>[^\s_][^_\n]{0,500})_\b/,
  /~~(?<struck>\S.{0,500}?)~~/,
  /(?<newline>\n)/,
].map((pattern) => pattern.source).join("|"), "g");

/** `cite(number)` gives the node for a citation, or nothing if there is no such source. */
function markdown(text, cite = () => null) {
  return blocks(text.replaceAll("\t", "    ").split(/\r?\n/), 0);

  function blocks(lines, depth) {
    const found = [];
    while (lines.length) {
      if (lines[0].trim()) found.push(block(lines, depth));
      else lines.shift();
    }
    return found;
  }

  /** Takes one block off the front of `lines`. */
  function block(lines, depth) {
    const [first] = lines;
    if (FENCE.test(first)) return codeBlock(lines);
    if (HEADING.test(first)) return el("h3", spans(HEADING.exec(lines.shift())[1]));
    if (RULE.test(first)) return lines.shift() && el("hr");
    if (depth < DEEPEST && ITEM.test(first)) return list(lines, depth);
    if (depth < DEEPEST && QUOTATION.test(first)) {
      const quoted = takeWhile(lines, (line) => QUOTATION.test(line));
      return el("blockquote", blocks(quoted.map((line) => line.replace(QUOTATION, "")), depth + 1));
    }
    if (opensTable(lines)) return table(lines);
    const goesOn = (line) => line.trim() && !opensTable(lines) && ![FENCE, HEADING, RULE, ITEM, QUOTATION].some((start) => start.test(line));
    const paragraph = [lines.shift(), ...takeWhile(lines, goesOn)];
    return el("p", { dir: "auto" }, spans(paragraph.join("\n")));
  }

  function codeBlock(lines) {
    const [, indent, fence] = FENCE.exec(lines.shift());
    const code = takeWhile(lines, (line) => !line.trim().startsWith(fence));
    lines.shift();
    return el("pre", { tabIndex: 0 }, el("code", code.map((line) => dedent(line, indent.length)).join("\n")));
  }

  function list(lines, depth) {
    const [, indent, start] = ITEM.exec(lines[0]);
    const isInside = (line) => !line.trim() || line.search(/\S/) > indent.length + 1;
    const items = [];
    for (let item; (item = ITEM.exec(lines[0] ?? "")) && Boolean(item[2]) === Boolean(start); ) {
      const opening = lines.shift().slice(item[0].length);
      const rest = takeWhile(lines, isInside).map((line) => dedent(line, item[0].length));
      items.push(el("li", blocks([opening, ...rest], depth + 1)));
    }
    return start ? el("ol", { start: Number(start) }, items) : el("ul", items);
  }

  function table(lines) {
    const cellsOf = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    const row = (line, tag) => el("tr", cellsOf(line).map((cell) => el(tag, spans(cell.trim()))));
    const [headings] = lines.splice(0, 2);
    const body = takeWhile(lines, (line) => line.includes("|"));
    return el("div.wide", { tabIndex: 0 }, el("table", row(headings, "th"), body.map((line) => row(line, "td"))));
  }

  function spans(line) {
    const found = [];
    let done = 0;
    for (const match of line.matchAll(SPANS)) {
      found.push(line.slice(done, match.index), span(match.groups) ?? match[0]);
      done = match.index + match[0].length;
    }
    return [...found, line.slice(done)];
  }

  function span({ escaped, code, label, address, cited, url, email, strong, emphasis, underscored, struck }) {
    if (escaped) return escaped;
    if (code) return el("code", code);
    if (address) return link(address, label ? spans(label) : address);
    if (url) return link(url, url);
    if (email) return link(`mailto:${email}`, email);
    if (strong) return el("strong", spans(strong));
    if (emphasis || underscored) return el("em", spans(emphasis ?? underscored));
    if (struck) return el("s", spans(struck));
    if (!cited) return el("br");
    const citations = cited.split(",").map((number) => cite(Number(number)));
    return citations.every(Boolean) ? citations : null;
  }
}

function opensTable(lines) {
  return lines[0].includes("|") && UNDER_HEADINGS.test(lines[1] ?? "");
}

function takeWhile(lines, holds) {
  const taken = [];
  while (lines.length && holds(lines[0])) taken.push(lines.shift());
  return taken;
}

function dedent(line, most) {
  return line.slice(Math.min(most, Math.max(line.search(/\S/), 0)));
}
