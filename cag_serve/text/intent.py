"""What kind of question is asked, read from its grammar."""

import re
from typing import Literal

from cag_serve.text.lexicon import ANAPHORS
from cag_serve.text.words import search_terms, sentences, words

Intent = Literal["compare", "summarise", "troubleshoot", "how_to", "fact"]

_INTENTS: dict[Intent, str] = {
    "compare": r"\b(compar\w+|differen\w+ between|differs?|versus|vs|both|in common)\b"
    r"|^(is|are|was|were|do|does|did)\b.* the same\b"
    r"|\b(which|who|more|less|\w+er|first)\b.* or .*\?|区别|比较|对比|相比",
    "summarise": r"\b(summar\w+|overview|outline|recap)\b|总结|概述|摘要",
    "troubleshoot": r"\b(troubleshoot\w*|fail\w*|errors?|broken|crash\w*|stuck|fix|not work\w*)\b"
    r"|\b(wo|ca|does|is)n['’]?t\b|失败|报错|故障|无法",
    "how_to": r"\bhow (do|can|should|would|to)\b|\b(steps|way) (to|for)\b"
    r"|^(configure|install|set up)\b|如何|怎么|怎样",
}
_INTENT_PATTERNS = {intent: re.compile(pattern, re.I) for intent, pattern in _INTENTS.items()}

_MOMENT = (
    r"\b(today|tonight|tomorrow|yesterday|now|currently|at the moment|at present"
    r"|this (morning|afternoon|evening|week|weekend|month))\b|今天|今日|今晚|明天|昨天|现在|目前"
)
_NAMES_A_MOMENT = re.compile(_MOMENT, re.I)
_NAMES_THE_NEWEST = re.compile(r"\b(current|latest|newest|live|real-time)\b|最新|当前|实时", re.I)
_ASKS_THE_CLOCK = re.compile(r"\bwhat(['’]s| is)? (the )?(time|day|date|year)( is it\b|\W*$)", re.I)
_ASKS_A_FACT = re.compile(
    r"\b(what|which|who|when|where|how (much|many|long|\w+ is|is|are))\b|^(is|are|will|does|did)\b"
    r"|^(tell|show|give)\b|(today|tonight|tomorrow|yesterday)['’]s|多少|什么|几|吗|怎么样|哪",
    re.I,
)
_ASKS_FOR_ADVICE = re.compile(r"\b(do|can|should|could) (i|we)\b|怎么办", re.I)
_ELLIPSIS = re.compile(r"^\W*(and|but|or|so|(what|how) about)\b|呢\W*$", re.I)


def intent_of(question: str) -> Intent:
    opening = question[:1000]
    return next((name for name, p in _INTENT_PATTERNS.items() if p.search(opening)), "fact")


def depends_on_the_time(question: str, answer: str = "", grounded: bool = False) -> bool:
    """True of "today's rate", not of "I need my card now". Documents define their own "latest"."""
    for sentence in sentences(question[-1000:]):
        if _ASKS_THE_CLOCK.search(sentence):
            return True
        timed = _NAMES_A_MOMENT.search(sentence) or (
            not grounded and _NAMES_THE_NEWEST.search(sentence)
        )
        if timed and not _ASKS_FOR_ADVICE.search(sentence):
            if _ASKS_A_FACT.search(sentence) or not {"i", "my", "me"} & set(words(sentence)):
                return True
    return not grounded and any(
        _NAMES_A_MOMENT.search(sentence) and re.search(r"\d", sentence)
        for sentence in sentences(answer[:2000])
    )


def stands_alone(question: str) -> bool:
    """Whether a follow-up can be understood without the turns before it."""
    return (
        not _ELLIPSIS.search(question)
        and ANAPHORS.isdisjoint(words(question))
        and len(search_terms(question)) >= 2
    )
