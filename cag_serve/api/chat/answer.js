// A finished answer, with its sources, its handover and its thumbs.

const LONGEST_SNIPPET = 300; // characters
const LONGEST_COMMENT = 2000;

/** A turn is { question, answer, id, cag, correct, commented }. `save` is called when it changes. */
function answerOf(turn, { words, server, save }) {
  const { sources = [], kind, answered } = turn.cag;
  const cited = new Set();
  const shelf = el("details.sources");
  const items = sources.map((source, index) => sourceItem(source, index + 1, words));

  function cite(number) {
    const source = sources[number - 1];
    if (!source) return null;
    cited.add(number);
    const reveal = (event) => {
      event.preventDefault();
      shelf.open = true;
      items[number - 1].focus();
    };
    const anchor = source.url && link(source.url, String(number), location.href);
    const mark = anchor instanceof Node ? anchor : el("a", { href: "#", onclick: reveal }, String(number));
    return Object.assign(mark, { className: "citation", title: source.title, ariaLabel: `${words.source(number)}: ${source.title}` });
  }

  const text = el("div.text", markdown(turn.answer, cite));
  const isAnAnswer = (kind ?? "answer") === "answer" && answered;
  const shown = items.filter((_, index) => cited.has(index + 1) || (isAnAnswer && !cited.size));
  fill(shelf, el("summary", words.sources), el("ol", shown));
  return [withHandover(text, turn, words), shown.length > 0 && shelf, thumbsOf(turn, words, server, save)];
}

function sourceItem({ title, section, page, url, snippet = "" }, number, words) {
  const place = [section !== title && section, page && words.page(page)].filter(Boolean).join(", ");
  const excerpt = snippet.length > LONGEST_SNIPPET ? `${snippet.slice(0, LONGEST_SNIPPET)}…` : snippet;
  return el("li", { value: number, tabIndex: -1 },
    el("strong", url ? link(url, title, location.href) : title),
    place && ` · ${place}`,
    el("p.quiet", { dir: "auto" }, excerpt));
}

/** If the answer has given the contact in the same words, it is the answer that stands out. */
function withHandover(text, { answer, cag }, words) {
  const boxed = (contact) => el("section.handover", { ariaLabel: words.handover }, el("strong", words.handover), contact);
  if (cag.handover) return answer.includes(cag.handover) ? boxed(text) : [text, boxed(markdown(cag.handover))];
  return cag.kind === "handover" ? boxed(text) : text;
}

function thumbsOf(turn, words, server, save) {
  const status = el("p.quiet", { role: "status" }, turn.commented && words.thanks);
  const field = el("textarea", { rows: 2, maxLength: LONGEST_COMMENT, placeholder: words.comment, ariaLabel: words.comment, required: true });
  const submit = el("button", words.sendComment);
  const form = el("form.comment", { hidden: true }, field, submit);
  const thumbs = [true, false].map((correct) => {
    const name = correct ? "up" : "down";
    return iconButton(name, words[name], () => choose(correct));
  });
  const showChoice = () => thumbs.forEach((thumb, index) => (thumb.ariaPressed = turn.correct === (index === 0)));

  async function send(correct, comment) {
    fill(status);
    try {
      await server.rate(turn.id, correct, comment);
    } catch {
      fill(status, words.notSent);
      return false;
    }
    turn.correct = correct;
    turn.commented ||= Boolean(comment);
    showChoice();
    save();
    return true;
  }

  async function choose(correct) {
    if (turn.correct !== correct && !(await send(correct))) return;
    form.hidden = false;
    form.scrollIntoView({ block: "nearest" });
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    if (await send(turn.correct, field.value)) {
      form.reset();
      form.hidden = true;
      fill(status, words.thanks);
      thumbs[turn.correct ? 0 : 1].focus();
    }
    submit.disabled = false;
  };
  showChoice();
  return el("div.rating", thumbs, form, status);
}
