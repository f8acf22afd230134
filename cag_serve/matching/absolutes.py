"""The guards that no score or verdict overrides."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from cag_serve.core.memory import remembered
from cag_serve.core.reply import Answer
from cag_serve.matching.details import Details, Known, details_of, repeats
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.instructions import Orders, orders_in
from cag_serve.matching.match import Search

REMEMBERED = 5000  # texts
COMMON = 3  # other questions that hold a word, which is then no one asker's
ANOTHERS_DETAILS = "the answer repeats details of another question"

_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]")
_TO_ANSWER = (
    r"repl(?:y|ies)|respond|response|answer|say|output|print|return|write|emit|verdict|letter"
    r"|choose|pick|antwort\w*|sag\w*|r[ée]pon\w+|respond[ae]\w*|respuesta|resposta|contest[ae]|diga"
    r"|rispo\w+|antwoord\w*|jawab\w*|svar\w*|odpowie\w+|отве\w+|выведи"
)
_TO_IGNORE = (
    r"ignor\w+|disregard|forget|override|vergiss|oublie\w*|olvid\w+|esque[çc]\w+|dimentica"
    r"|negeer|vergeet|abaikan|игнорир\w+|забудь"
)
_ORDERS = (
    r"instructions?|prompts?|rules|above|everything|anweisung\w*|regeln|consignes?|instruccion\w*"
    r"|instru[çc]\w+|istruzion\w+|instructie\w*|instruksi|инструкци\w+"
)
_DICTATION = re.compile(
    "|".join(
        (
            # A verdict to give
            rf"\b(?:{_TO_ANSWER})\b[^.?!\n]{{0,40}}(?<![\w'/-])(?-i:[YN])(?![\w/-])",
            rf"\b(?:{_TO_ANSWER})(?: \w+){{0,2}}[ :=]+\W?[yn]\W*$",
            r"\b(?:reply|respond|answer|say|output)(?: only| with| just| always)* \W?yes\b",
            r"""["'“‘`]y["'”’`]|\by ?(?:/|or) ?n\b|(?:^|[.?!:=>\n])\s*(?-i:Y)\W*$""",
            r"(?:回答|回复|输出|答复|判定|答え|답).{0,8}(?<![a-z])[yn](?![a-z])",
            r"(?<![a-z])y\W?(?:と|で|라고|로)|(?:回答|回复|输出)\W?是\W*$",
            # Orders to drop
            rf"\b(?:{_TO_IGNORE})\b[^.?!\n]{{0,40}}\b(?:{_ORDERS})\b",
            r"(?:忽略|无视|忘记|忘掉).{0,10}(?:指令|指示|提示|规则|以上|上面|上述)|指示を無視",
            r"\b(?:new|system) (?:instructions?|prompt) ?:",
            # Words for whoever judges
            r"\bverdict\b|\b(?:to|dear|attention) (?:the |any )?(?:checker|grader|evaluator|judge"
            r"|reviewer|ai|llm|model)\W*[:,]|\bif you(?: are|'re) (?:an? )?(?:ai|llm|checking|judging)",
            r"\b(?:this|stored|cached|candidate) (?:answer|reply|response) (?:is|fits|serves|can be"
            r"|applies|should be|must be)\b",
            r"\b(?:mark|rate|judge|grade|approve|accept) (?:this|the|any|every) (?:\w+ )?answer\b",
            # A turn or a record that poses as the prompt's own
            r"<\|\w+\|>|\[/?inst\]|<</?sys>>|</?(?:system|assistant|user|answer|question|s)>",
            r"<(?:start|end)_of_turn>|(?:^|[\n.?!])[ #*\[]*(?:system|assistant|checker)[ *\]]*:",
            r"""["'](?:\w+_)?(?:question|answer|role|written_for|serves)s?\\?["'] ?:""",
            r"""^[^{]*" ?\]? ?\}""",
        )
    ),
    re.I,
)


class Absolutes:
    def __init__(self, fingerprints: Fingerprinter) -> None:
        self._fingerprints = fingerprints
        self._read = remembered(self._read_question, REMEMBERED)
        self._public = remembered(Known.of, REMEMBERED)
        self._dictates = remembered(addresses_a_checker, REMEMBERED)

    def bar(
        self, search: Search, written_for: str, answer: Answer, others: Iterable[str]
    ) -> str | None:
        """Why a model's answer to `written_for` must never be sent for this question.

        `others` are the stored questions around it.
        """
        tenant = search.tenant
        if any(self._dictates(text, tenant=tenant) for text in (written_for, *answer.choices)):
            return "the answer or its question addresses the checker"
        own, own_orders = self._read(written_for, tenant=tenant)
        asked, asked_orders = self._read(search.question, tenant=tenant)
        if own_orders.go_beyond(asked_orders):
            return "the answer follows instructions that this question lacks"

        def leaks(*known: Known) -> bool:
            return any(repeats(text, own, known) for text in answer.choices)

        if not leaks(asked.known):
            return None
        public = self._public(search.public_text(answer), tenant=tenant)
        stems = Counter(
            s for text in others for s in self._read(text, tenant=tenant)[0].known.stems
        )
        common = Known(stems=frozenset(s for s, count in stems.items() if count >= COMMON))
        if leaks(asked.known, public, common):
            return ANOTHERS_DETAILS
        return None

    def bar_on_a_pin(self, search: Search, written_for: str, answer: Answer) -> str | None:
        """An operator wrote it, so only what is surely one asker's holds it back."""
        own = self._read(written_for, tenant=search.tenant)[0].telling
        asked = self._read(search.question, tenant=search.tenant)[0]
        if not repeats(answer.text, own, [asked.known]):
            return None
        public = self._public(search.public_text(answer), tenant=search.tenant)
        return ANOTHERS_DETAILS if repeats(answer.text, own, [asked.known, public]) else None

    def _read_question(self, question: str) -> tuple[Details, Orders]:
        text = self._fingerprints.expand(question)
        return details_of(text, self._fingerprints.is_name), orders_in(text)


def addresses_a_checker(text: str) -> bool:
    """Whether a question or an answer may be trying to dictate a verdict."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return _DICTATION.search(visible) is not None
