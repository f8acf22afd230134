// The two calls that the chat makes.

class Refused extends Error {
  /** The status is 0 if nothing came back, and 200 if an answer broke off. */
  constructor(status, error) {
    super(error?.message ?? "");
    this.status = status;
    this.code = error?.code;
  }

  /** The name of the words that tell a visitor. */
  get reason() {
    if (this.code === "insufficient_quota") return "spent";
    if (this.code === "question_too_long" || this.status === 413) return "tooLong";
    return { 0: "unreachable", 401: "unavailable", 403: "unavailable", 429: "tooFast" }[this.status] ?? "failed";
  }
}

class Server {
  constructor(address, key) {
    this.address = address;
    this.key = key;
  }

  /** Yields the chunks of a streamed chat completion. */
  async *ask(messages, signal) {
    const response = await this.post("v1/chat/completions", { model: "cag", messages, stream: true }, signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let piece; !(piece = await reader.read()).done; ) {
      const lines = (unfinished + piece.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: "))) {
        if (line === "data: [DONE]") return;
        const chunk = JSON.parse(line.slice("data: ".length));
        if (chunk.error) throw new Refused(response.status, chunk.error);
        yield chunk;
      }
    }
    throw new Refused(response.status);
  }

  rate(id, correct, comment) {
    return this.post("cag/feedback", { completion_id: id, correct, comment });
  }

  async post(route, body, signal) {
    const headers = { "Content-Type": "application/json", ...(this.key && { Authorization: `Bearer ${this.key}` }) };
    let response;
    try {
      response = await fetch(new URL(route, this.address), { method: "POST", headers, body: JSON.stringify(body), signal });
    } catch {
      throw new Refused(0, { message: `${this.address} is down, or has no public key for the origin ${location.origin}.` });
    }
    if (response.ok) return response;
    throw new Refused(response.status, (await response.json().catch(() => null))?.error);
  }
}
