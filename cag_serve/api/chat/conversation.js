// The turns so far, and the box to ask in.

const EXCHANGES_SENT = 3; // earlier ones, with each question
const OLDER_SENT = 5;
const EXCHANGES_KEPT = 50;
const NEAR_THE_END = 60; // pixels; a reader who has scrolled further up is left there

class Conversation {
  /** `onRefusal(refusal, retry)` may give nodes to show in place of the usual apology. */
  constructor({ words, server, greeting, name, onRefusal, namesCauses }) {
    Object.assign(this, { words, server, greeting, name, onRefusal, namesCauses });
    this.turns = kept.get(name) ?? [];
    this.asking = null; // an AbortController, while an answer is under way
    this.log = el("div.log", { role: "log", ariaLabel: words.conversation, tabIndex: 0 });
    this.field = el("textarea", { rows: 1, dir: "auto", placeholder: words.question, ariaLabel: words.question, enterKeyHint: "send" });
    this.field.onkeydown = (event) => {
      // An input method's Enter picks a word. Safari says so only by this key code.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      event.preventDefault();
      this.submit();
    };
    const stop = () => {
      this.asking?.abort();
      this.field.focus();
    };
    this.box = el("div.box", this.field, iconButton("send", words.send, () => this.submit()), iconButton("stop", words.stop, stop));
    this.showAll();
  }

  save = () => kept.set(this.name, this.turns.slice(-EXCHANGES_KEPT));

  restart() {
    this.asking?.abort();
    this.turns = [];
    this.save();
    this.showAll();
    this.field.focus();
  }

  showAll() {
    const exchanges = this.turns.map((turn) => [questionOf(turn.question), el("div.answer", answerOf(turn, this))]);
    fill(this.log, el("div.answer", el("div.text", markdown(this.greeting))), exchanges);
  }

  scrollToEnd() {
    this.log.scrollTop = this.log.scrollHeight;
  }

  submit() {
    const question = this.field.value.trim();
    if (!question || this.asking) return;
    this.field.value = "";
    const place = el("div.answer");
    this.log.append(questionOf(question), place);
    this.ask(question, place);
  }

  async ask(question, place) {
    if (this.asking) return;
    // An older question with a figure may have named the version that the visitor is on.
    const older = this.turns.slice(0, -EXCHANGES_SENT).filter((turn) => /\d/.test(turn.question));
    const earlier = [...older.slice(-OLDER_SENT), ...this.turns.slice(-EXCHANGES_SENT)].flatMap((turn) => [
      { role: "user", content: turn.question },
      { role: "assistant", content: turn.answer },
    ]);
    const turn = { question, answer: "", cag: {} };
    const { signal } = (this.asking = new AbortController());
    this.field.focus();
    this.box.classList.add("busy");
    place.ariaBusy = true; // a screen reader then reads the answer once, when it is whole
    fill(place, el("p.quiet.waiting", this.words.waiting));
    this.scrollToEnd();
    let frame;
    try {
      for await (const chunk of this.server.ask([...earlier, { role: "user", content: question }], signal)) {
        const delta = chunk.choices[0]?.delta;
        turn.answer += delta?.content ?? delta?.refusal ?? "";
        turn.id = chunk.id;
        turn.cag = chunk.cag ?? turn.cag;
        cancelAnimationFrame(frame);
        frame = requestAnimationFrame(() => this.show(place, el("div.text", markdown(turn.answer))));
      }
      this.turns.push(turn);
      this.save();
      this.show(place, answerOf(turn, this));
    } catch (error) {
      const retry = () => this.ask(question, place);
      // An answer that broke off may have been withdrawn, so only one that was stopped stays.
      const stopped = [el("div.text", markdown(turn.answer)), el("p.quiet", this.words.stopped)];
      this.show(place, signal.aborted ? stopped : this.apology(error, question, retry));
    }
    cancelAnimationFrame(frame);
    place.ariaBusy = false;
    this.box.classList.remove("busy");
    this.asking = null;
  }

  apology(error, question, retry) {
    const refusal = error instanceof Refused ? error : new Refused(200, error);
    const { reason } = refusal;
    console.warn(`cag_serve: ${refusal.message}`);
    if (reason === "tooLong") this.field.value ||= question;
    const again = reason !== "tooLong" && el("button", { type: "button", onclick: retry }, this.words.retry);
    const cause = this.namesCauses && el("p.quiet", refusal.message);
    return el("div.trouble", { role: "alert" }, this.onRefusal(refusal, retry) ?? [el("p", this.words[reason]), cause, again]);
  }

  show(place, ...children) {
    const { scrollHeight, scrollTop, clientHeight } = this.log;
    fill(place, children);
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.scrollToEnd();
  }
}

function questionOf(text) {
  return el("p.question", { dir: "auto" }, text);
}
