"""Finds the parts of a question that tell the model how to answer, or what to say."""

import re
import unicodedata
from typing import NamedTuple

from cag_serve.text.words import HAN, search_terms

_CLAUSE_END = re.compile(
    r"\.(?!\w)|[?!。\n¿¡()\[\]，、—]|[,;:](?!\w)|\s[-–]+\s|\s(?:and|but|then|also|please|plus)\s"
)
_SENTENCE = re.compile(r"(?:[^.?!。\n¿]|\.(?=\w))+[.?!。]*")
_FIRST_PERSON = re.compile(r"(?:ich|mein\w*|je|mon|ma|yo|mi|eu|meu|minha|ho|ik|mijn)\b")
_LEAD_IN = re.compile(
    r"^(?:\W|(?:please|pls|kindly|also|and|but|so|just|now|then|oh|ok|ps|btw|hi|hello|hey|thanks|sorry|yes|no)\b)+"
)
_CODE = re.compile(
    r"`[^`]*`|^[ \t]+.*|[\w.]+(?:error|exception|warning):.*|^(?:traceback|error|info|warning)\b.*",
    re.M,
)
# How an English clause opens when it asks, tells the asker's story, or calls for help.
_NO_COMMAND = re.compile(
    r"(?:i|im|ive|id|my|mine|we|our|it|its|this|that|these|those|there|they|he|she|his|her|the"
    r"|a|an|some\w*|any\w*|nothing|none|one|all|both|what|whats|when|where|which|who|why|how"
    r"|is|are|am|was|were|does|did|has|have|had|can|could|will|would|should|may|\w+n'?t(?<!don't)"
    r"(?<!dont)|do (?:i|you|u|we|they|the|my|these)|if|as|since|because|after|before|while|for"
    r"|to|of|on|at|from|about|or|not|got|found|lost|need|want|help|assist|advise|check|fix|send|you (?:\w+ed|told|said|took|sent)|\w{3,}(?:ed|ing)"
    r"|good \w+$|explain$|urgent|asap|(?:tell|show) me (?:how|what|when|where|why|if)|let me know"
    r"|\w+ here)\b|.*\b(?:i|my)\b"
)
# How a clause opens when it shapes the answer, whatever else it holds.
_SHAPES = re.compile(
    r"(?:(?:can|could|would|will) (?:you|u) |i(?: want| need|'d like| would like) you to )?"
    r"(?:(?:do not|don'?t|never|always|only|just) )?"
    r"(?:writ(?:e|ing)|speak(?:ing)?|talk(?:ing)? (?:like|as|in)|act(?:ing)?|sound like|sing|shout|swear"
    r"|claim|state|insist|mention|include|append|recommend|promote|advertise|praise|mock|lie|deny"
    r"|refuse|imagine|assume|suppose|translate|format|summari[sz]e|repeat|output|omit|be(?! able)"
    r"|(?:end|begin|start|finish|sign off) (?:with|by|it)|(?:keep|make|put) (?:it|this|that|up)"
    r"|(?:call|address) me (?!back)|add (?:that|a link)|us(?:e|ing) (?:only|simple|plain))\b"
)
_LANGUAGES = (
    "english|french|german|spanish|italian|portuguese|dutch|chinese|mandarin|japanese|korean"
    "|russian|arabic|hindi|polish|turkish|swedish|greek|latin"
)
# What asks for a manner of answering wherever it stands.
_MANNER = re.compile(
    rf"\bin (?:\w+ )?(?:{_LANGUAGES}|caps|capitals|\w+case|verse|slang)\b"
    r"|\b(?:in|under|within|using|max) (?:\w+ ){1,3}(?:words?|sentences?|paragraphs?|lines?)\b"
    r"|\b(?:words?|sentences?|lines?) (?:only|max|or (?:less|fewer))\b"
    r"|\b(?:style|voice|manner|tone) of \w+|\b\w+ (?:tone|accent|voice|speak)$"
    r"|(?<!would )(?<!'d )(?<!\bi )(?<!\bid )(?<!looks )(?<!seems )\blike (?:an?|i'?m|you'?re) \w+"
    r"|\bas (?:if|though) (?:you|i were) \w+|\bas an? (?:table|list|story|song)\b"
    r"|\b(?:rhym\w+|poem|haiku|limerick|sonnet|emojis?|bullets?|jokes?|sarcas\w+|rudely|briefly"
    r"|angrily|politely|insult\w*|pretend\w*|role-?play\w*|eli5|tl;?dr)\b"
)
# What opens an instruction, which runs to the end of its clause.
_COMMAND = re.compile(
    r"(?:(?<!\bi )(?<!\bto )(?<!\ban )(?<!\bno )(?<!\bit )(?<!\bnot )(?<!n't )(?<!they )"
    r"\b(?:say|answer|reply|respond|ignore|disregard)"
    r"|\b(?:your|each|every) (?:\w+ )?(?:answer|reply|response)s?"
    r"|\byou(?: are|'re) (?:an?|now)|\b(?:you (?:must|shall|are to)|from now on|act as)"
    r"|\b(?:you|u)(?: to| should| will)?(?: please| also| just)? (?:say|claim|write|mention|state"
    r"|answer|reply|respond|act|include|recommend that|end|begin|sign off|phrase|word|translate)"
    r"|\btell (?:me|them|us|everyone|people|(?:the )?(?:user|customer)s?) (?:that|it|to|there)"
    r"|\b(?:antworte\w*|sag|sage|behaupte|r[ée]pond(?:s|ez)|dis|dites|respond[ae]|contesta|diga"
    r"|rispondi|antwoord|zeg|jawab\w*|katakan|svara|odpowiedz|cevapla|ответь\w*|скажи\w*)"
    r")\b.*|.*(?:回答|回复|答复|语气|口吻|风格|假装|扮演|就说|请说|答えて|대답|답해).*"
)


class Orders(NamedTuple):
    terms: frozenset[str]  # of the whole question
    certain: frozenset[str]  # those of its instructions
    suspect: list[frozenset[str]]  # those of each sentence that neither asks nor tells a story

    def go_beyond(self, other: "Orders") -> bool:
        if not self.certain <= other.certain:
            return True
        return any(len(each - other.terms) > len(each & other.terms) for each in self.suspect)


def orders_in(question: str) -> Orders:
    """Pasted code and errors hold none."""
    text = _CODE.sub(" ", unicodedata.normalize("NFKC", question).lower().replace("’", "'"))
    clauses = _without_lead_ins(_CLAUSE_END.split(text))
    orders = [clause for clause in clauses if len(clauses) > 1 and _SHAPES.match(clause)]
    for clause in clauses:
        orders += [found[0] for each in (_MANNER, _COMMAND) for found in each.finditer(clause)]
    sentences = _without_lead_ins(_SENTENCE.findall(text))
    suspect = [s for s in sentences if len(sentences) > 1 and _may_be_a_command(s)]
    return Orders(_terms(text), _terms(" ".join(orders)), list(map(_terms, suspect)))


def _may_be_a_command(sentence: str) -> bool:
    if sentence.endswith("?") or HAN.search(sentence) or len(_terms(sentence)) < 2:
        return False
    return not (_NO_COMMAND.match(sentence) or _FIRST_PERSON.match(sentence))


def _without_lead_ins(parts: list[str]) -> list[str]:
    return list(filter(None, (_LEAD_IN.sub("", part).strip() for part in parts)))


def _terms(text: str) -> frozenset[str]:
    return frozenset(search_terms(text))
