"""What a model is shown when it judges answers for a request: passages, and the conversation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from cag_serve.agent.agent import Agent
from cag_serve.cache.lookup import Lookup
from cag_serve.cache.scope import INSTRUCTION_ROLES
from cag_serve.core.reply import Answer, Grounding
from cag_serve.core.request import text_of
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.documents import Chunk
from cag_serve.knowledge.versions import version_of
from cag_serve.matching.absolutes import addresses_a_checker
from cag_serve.matching.match import Offer
from cag_serve.matching.prompt import CHECK, FIRST_REUSE, ON_SUPPORT, Case

GIST = 400  # characters of a prompt, or of a turn that need not be read whole
LONGEST_PROMPT = 6000  # where an answer may rest on it
LIKELY = 0.5  # the chance of a Y
CITED = 10  # passages of one answer
FOR_A_DECLINE = 2  # of the question's passages
FOR_A_GRADE = 3


@dataclass(eq=False)
class Cases:
    agent: Agent
    knowledge: KnowledgeBase

    async def evidence_for(self, lookup: Lookup) -> Grounding:
        """The question's own passages, the best first."""
        if lookup.evidence is None:
            lookup.evidence = await self.agent.search(lookup.request)
        return lookup.evidence

    def plain(self, lookup: Lookup, answers: list[str]) -> Case:
        return Case(lookup.question, answers, lookup.tenant, context=context_of(lookup))

    async def at_least(self, lookup: Lookup) -> Case:
        """What a check is likely to hold beside its answers."""
        best = (await self.evidence_for(lookup)).chunks[:1]
        return replace(self.plain(lookup, []), passages=self._texts(best))

    async def of_offers(self, lookup: Lookup, offers: list[Offer]) -> tuple[Case, bool]:
        """And whether it also serves as the check before a first reuse.

        Most offers are turned down, so their own passages are shown only with one likely one.
        """
        found = (await self.evidence_for(lookup)).chunks
        groundings = [offer.answer.grounding for offer in offers]
        shown = found[:1] if any(set(found[:1]) - set(each.cited) for each in groundings) else []
        if any(each.kind in ("none", "question") for each in groundings):
            shown = found[:FOR_A_DECLINE]
        answers = [offer.answer.whole_text for offer in offers]
        unseen = [offer.answer.grounding for offer in offers if not offer.wording.is_passed]
        is_one_likely = len(offers) == 1 and offers[0].chance >= LIKELY
        if unseen and (is_one_likely or not any(each.chunks for each in unseen)):
            return self._for_a_first_reuse(lookup, lookup.question, answers, unseen[0], shown), True
        passages = self._texts(shown)
        context = context_of(lookup)
        return Case(lookup.question, answers, lookup.tenant, CHECK, passages, context), False

    def of_first_reuse(self, lookup: Lookup, offer: Offer) -> Case:
        """Asks about the answer's own question."""
        answer = offer.answer
        question = offer.wording.question
        return self._for_a_first_reuse(lookup, question, [answer.whole_text], answer.grounding, [])

    async def passages_for_a_grade(self, lookup: Lookup, answer: Answer) -> list[str]:
        found = (await self.evidence_for(lookup)).chunks
        return self._support_of(answer.grounding, found[:FOR_A_GRADE])

    def public_text(self, lookup: Lookup, answer: Answer) -> str:
        """What everyone who may get this answer can read anyway."""
        prompt = lookup.place.prompt.template or lookup.place.parts.get("system prompt", [])
        passages = [chunk.passage for chunk in self.chunks(answer.grounding.chunks)]
        return "\n".join([*map(text_of, prompt), *passages, *self._about_the_owner()])

    def versions_in(self, ids: Iterable[str]) -> set[str]:
        return set(filter(None, (version_of(chunk.document) for chunk in self.chunks(ids))))

    def chunks(self, ids: Iterable[str]) -> list[Chunk]:
        return list(filter(None, map(self.knowledge.corpus.chunks.get, ids)))

    def _for_a_first_reuse(
        self, lookup: Lookup, question: str, answers: list[str], own: Grounding, shown: list[str]
    ) -> Case:
        instructions = FIRST_REUSE + (ON_SUPPORT if own.chunks else "")
        passages = self._support_of(own, shown)
        context = context_of(lookup, LONGEST_PROMPT if own.chunks else GIST)
        return Case(question, answers, lookup.tenant, instructions, passages, context)

    def _support_of(self, own: Grounding, others: list[str]) -> list[str]:
        ids = own.cited[:CITED] or own.chunks[:FOR_A_DECLINE]
        passages = self._texts([*ids, *others])
        return passages and [*passages, *own.notes, *self._about_the_owner()]

    def _texts(self, ids: Iterable[str]) -> list[str]:
        return [_shown(chunk) for chunk in self.chunks(dict.fromkeys(ids))]

    def _about_the_owner(self) -> list[str]:
        settings = self.knowledge.settings
        return list(filter(None, (settings.about, settings.handover)))


def context_of(lookup: Lookup, prompt_length: int = GIST) -> list[str]:
    """What stands around the question.

    Answers of its own scope were written after the same messages, so their gist is enough.
    Any other must be judged against the whole conversation.
    """
    request = lookup.request
    place = lookup.place
    before = request.messages[: request.turn]
    if not place.without_history:
        before = before[:1] + before[1:][-2:]
    context = []
    for message in before:
        length = None if place.without_history else GIST
        if message["role"] in INSTRUCTION_ROLES:
            length = LONGEST_PROMPT if place.shared else prompt_length
        context.append(f"{message['role']}: {text_of(message)[:length]}")
    results = (m for m in request.messages[request.turn + 1 :][-3:] if text_of(m))
    context += [f"then {m['role']}: {text_of(m)[:prompt_length]}" for m in results]
    if pasted := " ".join(place.parts.get("context", ())).strip():
        context.append(f"given with the question: {pasted[:prompt_length]}")
    return context + [f"{name} is {value}" for name, value in place.prompt.values.items()]


def dictates(lookup: Lookup) -> bool:
    """Whether its asker may be addressing the checker. A system prompt is the operator's own."""
    said = (text.removeprefix("user: ") for text in context_of(lookup) if text.startswith("user: "))
    return any(map(addresses_a_checker, [lookup.question, *said]))


def _shown(chunk: Chunk) -> str:
    version = version_of(chunk.document)
    return f"{chunk.label}{f' (version {version})' if version else ''}: {chunk.text}"
