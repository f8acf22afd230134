"""Answers behind a small model, which invents. All that is shown stands in a document."""

import re
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from cag_serve.agent import gathering, synthesis
from cag_serve.agent.evidence import Evidence
from cag_serve.core.deltas import Delta, Usage
from cag_serve.core.request import Request, text_of
from cag_serve.encoders.loading import has_cuda
from cag_serve.encoders.models import DocumentModels
from cag_serve.engines.base import Engine
from cag_serve.knowledge.corpus import Corpus
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.ranking import BYTES_A_TOKEN
from cag_serve.settings.retrieval import RetrievalSettings
from cag_serve.text.language import language_of
from cag_serve.text.words import HAN

READ = 6  # chunks, by the reranker
# Relevance is the reranker's logit, raised by the search's own score.
LOGITS_A_SCORE = 30
EVEN_SCORE = 0.7
MULTILINGUAL_EXCESS = 2.0  # that reranker's logits for useless passages are this much higher
CLOSE = 3.0  # a runner-up within this of the best is quoted too
SHORT = 200  # characters; such a passage may only lead up to the next
LONGEST = 2000  # characters, up to which a quotation takes those in
LONGEST_PROCEDURE = 4000
LONGEST_COPY = 400  # characters; quoting more is as good, and takes no time
GAP = "[…]"
CHINESE_REFUSAL = "文档中没有这个问题的答案。"

# Addresses and tags cost a reranker many tokens, and tell it little.
_MARKUP = re.compile(r"\]\([^)\s]*\)|</?(?:a|abbr|dfn|div|font|img|span)\b[^<>]*>|[*`]+")
# A line that was broken only for its length, or code, which is matched so that it stays as it is.
_WRAPPED = re.compile(r"(```.*?(?:```|\Z))|(?<=[^\n]{60})(?<!\|)\n(?=[^\W\d]|[\[(\"]|`[^`])", re.S)


@dataclass(eq=False)
class Quoting:
    engine: Engine
    models: DocumentModels
    corpus: Corpus
    settings: RetrievalSettings

    @cached_property
    def is_on(self) -> bool:
        """A model that runs on the CPU is a small one."""
        if self.settings.quote == "auto":
            return self.engine.is_local and not has_cuda()
        return self.settings.quote

    def applies(self, request: Request, evidence: Evidence) -> bool:
        if not self.is_on:
            return False
        needs_own_words = synthesis.has_other_work(request) or request.logprobs is not None
        return bool(evidence.searches) and not needs_own_words and request.marked_question is None

    def passages(self, request: Request, evidence: Evidence) -> list[Chunk]:
        """Those to quote: the most relevant and what goes with it, if it is relevant enough."""
        query, found = next(iter(evidence.searches.items()))
        if not found.scores:
            return []
        rivals = sorted(found.scores, key=lambda chunk: -found.scores[chunk])[:READ]
        relevance = {
            chunk: self._logit(query, chunk) + LOGITS_A_SCORE * (found.scores[chunk] - EVEN_SCORE)
            for chunk in rivals
        }
        best, *others = sorted(rivals, key=lambda chunk: -relevance[chunk])
        if relevance[best] < self.settings.min_relevance:
            return []
        # A procedure's steps, and a table's rows, share one score.
        quoted = [best, *(c for c in found.chunks if found.scores[c] == found.scores[best])]
        if sum(len(chunk.text) for chunk in quoted[1:]) > LONGEST_PROCEDURE:
            quoted = [best]
        close = [chunk for chunk in others[:1] if relevance[chunk] > relevance[best] - CLOSE]
        page = self.corpus.chunks_of(best.document.id)
        next_door = [after for before, after in pairwise(page) if before is best]
        start_of_section = [chunk for chunk in page if chunk.heading == best.heading][:1]
        for chunk in close + (next_door if len(best.text) < SHORT else []) + start_of_section:
            if sum(len(each.text) for each in {*quoted, chunk}) <= LONGEST:
                quoted.append(chunk)
        return list({chunk.id: chunk for chunk in quoted}.values())

    async def run(
        self, request: Request, pages: list[tuple[int, Chunk]], results: list[str]
    ) -> AsyncGenerator[Delta, None]:
        """`results` are those of tools."""
        parts = list(results)
        usage = Usage()
        if pages:
            chunks = [chunk for _, chunk in pages]
            prompt = synthesis.bare_prompt(request, chunks)
            copied = await self._copied(prompt, chunks[0]) if len(chunks) == 1 else None
            parts.append(f"{copied} [{pages[0][0]}]" if copied else self._quotation(pages))
            # A model that is stopped reports no usage.
            usage = Usage(sum(_tokens(text_of(message)) for message in prompt.messages))
        whole = "\n\n".join(parts) or self._refusal(request)
        text = whole
        if request.max_tokens:
            text = self.engine.shorten(whole, request.max_tokens, _tokens(whole))
        if pages:
            written = min(_tokens(text), request.max_tokens or _tokens(text))
            usage = replace(usage, completion_tokens=written)
        for index in range(request.options.get("n", 1)):
            for line in text.splitlines(keepends=True):
                yield Delta(line, index)
            finish = "stop" if text == whole else "length"
            yield Delta("", index, finish, None if index else usage)

    async def _copied(self, prompt: Request, chunk: Chunk) -> str | None:
        """The model's reply, if that is a few sentences of the passage. It is stopped as it strays."""
        passage = " ".join(chunk.text.split())
        said = ""
        finish = None
        async with aclosing(self.engine.generate(replace(prompt, options={}))) as deltas:
            async for delta in deltas:
                said += delta.text
                finish = delta.finish or finish
                if " ".join(said.split()) not in passage or len(said) > LONGEST_COPY:
                    return None
        said = " ".join(said.split())
        is_whole = finish == "stop" and said.endswith((".", "。")) and f". {said}" in f". {passage}"
        return said if is_whole else None

    def _quotation(self, pages: list[tuple[int, Chunk]]) -> str:
        """Each section in its own order, with a mark where text is left out."""
        sections = defaultdict[tuple[int, str], list[Chunk]](list)
        for number, chunk in pages:
            sections[number, chunk.label].append(chunk)
        parts = []
        for (number, label), chunks in sections.items():
            page = self.corpus.chunks_of(chunks[0].document.id)
            places = {chunk.id: place for place, chunk in enumerate(page)}
            first, *rest = sorted(chunks, key=lambda chunk: places.get(chunk.id, 0))
            parts += [f"**{label}** [{number}]", first.text]
            for before, chunk in pairwise([first, *rest]):
                is_apart = places.get(chunk.id, 0) - places.get(before.id, 0) > 1
                parts += [GAP, chunk.text] if is_apart else [chunk.text]
        return _WRAPPED.sub(lambda found: found[1] or " ", "\n\n".join(parts))

    def _logit(self, query: str, chunk: Chunk) -> float:
        pair = (query, _MARKUP.sub(" ", chunk.passage))
        first = self.models.reranker
        if first is None:
            return 0.0
        if not all(map(first.knows_script, pair)) or not first.reads_language(" ".join(pair)):
            if multilingual := self.models.multilingual_reranker:
                return float(multilingual([pair])[0, -1]) - MULTILINGUAL_EXCESS
        return float(first([pair])[0, -1])

    def _refusal(self, request: Request) -> str:
        question = gathering.main_query(request)
        own = self.settings.refusal
        text = synthesis.refusals(self.settings)[0]
        if not isinstance(own, str):
            language = "zh" if HAN.search(question) else language_of(question)
            text = ({"zh": CHINESE_REFUSAL} | own).get(language, text)
        return " ".join(filter(None, (text, self.settings.handover)))


def _tokens(text: str) -> int:
    return len(text.encode()) // BYTES_A_TOKEN + 1
