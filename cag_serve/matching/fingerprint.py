"""What a text says that embeddings blur: numbers, names, symbols, negation, order."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from cag_serve.core.memory import remembered
from cag_serve.text import lexicon
from cag_serve.text.numbers import with_digits
from cag_serve.text.words import HAN, sentences, stem, tag_chinese

_LETTER = r"[^\W\u3400-\u9fff\uf900-\ufaff]"
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]+`|"[^"]+"|“[^”]+”|(?<!\w)'[^']+'(?!\w))
    |(?P<han>{HAN.pattern})
    |(?P<flag>(?<!\S)(?:--?|\.|/)[A-Za-z][\w./-]*(?<![.]))
    |(?P<number>(?:(?<![\w)])[-−+.])?\d+(?:[.,:/-]\d+)*(?![A-Za-z_]*\d))
    |(?P<code>{_LETTER}+(?:[.@/\\]{_LETTER}+|://{_LETTER}+)+
        |(?:{_LETTER}+-)?{_LETTER}*[\d_]{_LETTER}*(?:-\d+)*
        |{_LETTER}+(?:[+\#]+|-(?=[\s?.,]|$))(?!{_LETTER}))
    |(?P<word>{_LETTER}+)
    |(?P<symbol>!=|(?<=\d)!|(?<=\s)-(?=\s*\d)|[^\w\s.,;:?!'"()\[\]。、“”‘’《》…–—-])""",
    re.X,
)
_REWRITES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"[’‘]", "'"),
        (r"\b(can'?t|cannot)\b", "can not"),
        (r"\bwon'?t\b", "will not"),
        (r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t\b", r"\1 not"),
        (r"\bunable\b", "not able"),
        (r"\b(what|where|how|who|when|why)'?s\b", r"\1 is"),
        (r"(?<=\w)'(s|m|re|ve|ll|d)\b", ""),
        # Ways to frame a question, which all ask the same.
        (r"\b((can|could|would|will) you )?(please )?(tell me|let me know)\b", "what"),
        (r"\b(do you know|i (would like|like|want|need) to know|i (was|am) wondering)\b", "what"),
        (r"\bwhat (?=(what|how|when|where|who|why|which)\b)", ""),
        (r"\bwhat (if|whether)\b", "is"),
        (r"\bis (it possible|there (a|any) way)( for me)? to\b", "can I"),
        (r"\b(am|is|are) ((?:\w+ ){1,3}?)able to\b", r"can \2"),
        (r"\bwhat (is|are) the (way|steps|process|procedure) (to|for)\b|\bhow to\b", "how do I"),
        (r"\b((at|on|in) )?(what|which) (time|date)\b(?! (is it|zone|format))", "when"),
        (r"\b(for what reason|how come)\b", "why"),
        (r"啥", "什么"),
        (r"什么时候|什么时间", "何时"),
        (r"什么地方", "哪里"),
        (r"能不能|可不可以|是不是|有没有|是否|能否", "可以"),
    )
]
_HOW_MUCH = re.compile(
    r"\bhow (much|many|long|big|large|far|old|often|frequently|fast|soon|high|tall)\b", re.I
)
_PAYLOAD = re.compile(r"(?::\s|：|\n)\s*(\S.*)", re.S)
_QUESTION_WORDS = frozenset({"what", "when", "where", "who", "why", "how", "much"})
_PAST_PARTICIPLE = r"(?:\w{2,}ed|been|\w+[kstv]en|\w+[ow]wn|sent|paid|made|lost|won|done|left|gone)"
# What the small words say, which the tokens leave out.
_STANCES = {
    stance: re.compile(pattern)
    for stance, pattern in {
        "can": r"\b(?:can|could|may)\b(?! you\b)|\b(?:allowed|permitted|able|possible) to\b|能|可以|可否",
        "should": r"\b(?:should|ought|needs? to)\b|应该",
        "must": r"\bmust\b|\b(?:have|has|required) to\b|要|必须",
        "will": r"(?<!how long )\bwill\b(?! happen\b)|\bgoing to\b|会(?![员议计])",
        "past": r"\b(?:was|were|did|had)\b|了|已经"
        r"|(?<!am )(?<!are )\b(?:i|we|you|they|who|what) \w+[^\We]ed\b"
        rf"|\b(?:has|have)\b(?! to\b)(?: \w+){{0,3}} {_PAST_PARTICIPLE}\b",
        "each": "都",
        "only": r"\bonly\b|\b(?:there|is|are) just\b|只",
        "my": r"\bmy\b|我的",
        "your": r"\byour\b|[你您]们?的",
    }.items()
}
_KIND_OF_WHEN = re.compile(r"\b(?:what|which) (time|date)\b")
_SPEAKERS = re.compile(r"\b(?:you|i|me)\b|[你您我]")
_OWNER = re.compile(r"(\w+)['’]s \w")
_INFLECTION = re.compile(r"(?<=\w{3})(?:[ie]?e?s|i?ed|ing|e|y)$")
_DOUBLED = re.compile(r"(\w)\1$")
_SPARE_SPACE = re.compile(r" (?=[?!,;:。\u3400-\u9fff])|(?<=[?!;。\u3400-\u9fff]) |(?<=\D,) ")
# Not the marks that mean something: "5!", "$?", "git add ."
_FINAL_MARKS = re.compile(r"(?<=[\w)\"'”%])(?:[?.。؟।]|(?<!\d)!)[?!.。]*$")
_WIDE_ENDS = str.maketrans("？！；", "?!;")
_LONGEST_UNIT = 3  # letters, as in "5 kg"
_LONGEST_QUESTION_WITH_A_FULL_STOP = 8  # words
_NONE = frozenset[str]()  # shared, since most of a fingerprint's sets are empty
_CHINESE_NAMES = ("nr", "ns", "nt", "nz")
_CHINESE_MARK = re.compile("^[不没未无非别勿]|[零一二两三四五六七八九十百千万亿]")


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """A text as the guards compare it. Equal fingerprints do not show that two texts agree."""

    text: str  # with the glossary applied
    canonical: str  # the same without its first capital, spare spaces and final punctuation
    tokens: tuple[str, ...]  # in order, without fillers
    features: frozenset[str]  # the same, as a set
    words: frozenset[str]  # the tokens that say what it is about
    marks: frozenset[str]  # numbers, units, dates, codes, symbols, quotations, negation
    names: frozenset[str]  # written with a capital
    lemmas: frozenset[str]  # the words without inflections: unlike stems, "operator" stays apart
    plurals: frozenset[str]  # "glasses" are not "glass"
    stances: frozenset[str]  # whose it is, when, and whether it can, should or must be
    owners: frozenset[str]  # "my wife's card"
    speakers: tuple[bool, ...]  # "you" and "I", in the order that they first come
    cased: frozenset[str]  # spellings whose capitals may matter: MB, Mb
    asks: frozenset[str]  # when, why, whether...
    traits: frozenset[str]  # its tokens, lemmas, plurals, stances, asks and what it negates
    payload: str  # what follows a colon or a line break: the slot of a template


REMEMBERED_QUESTIONS = 5000


class Fingerprinter:
    def __init__(self, is_name: Callable[[str], bool], glossary: Mapping[str, list[str]]) -> None:
        self.is_name = is_name
        self._terms = {alias.lower(): term for term, names in glossary.items() for alias in names}
        self._terms |= {term.lower(): term for term in glossary}
        aliases = "|".join(map(re.escape, sorted(self._terms, key=len, reverse=True)))
        self._aliases = re.compile(rf"(?<![a-z0-9])({aliases})(?![a-z0-9])", re.I)
        self.of = remembered(self._fingerprint, REMEMBERED_QUESTIONS)

    def expand(self, text: str) -> str:
        """Writes each of the glossary's aliases as its term."""
        if not self._terms:
            return text
        return self._aliases.sub(lambda found: self._terms.get(found[0].lower(), found[0]), text)

    def _fingerprint(self, original: str) -> Fingerprint:
        text = self.expand(original)
        narrow = text if text.isascii() else "".join(map(_narrow, text))
        plain = narrow
        for pattern, replacement in _REWRITES:
            plain = pattern.sub(replacement, plain)
        parts = sentences(with_digits(plain))
        kinds = [pair for sentence in parts for pair in self._read(sentence)]
        tokens = tuple(token for token, kind in kinds if kind not in ("cased", "lemma", "plural"))
        payload = _PAYLOAD.search(text)
        asks = _asks(parts, tokens)
        lower = (narrow if HAN.search(plain) else plain).lower()
        stances = frozenset(stance for stance, sign in _STANCES.items() if sign.search(lower))
        stances = stances.union(_KIND_OF_WHEN.findall(narrow.lower()))

        def of_kind(*wanted: str) -> frozenset[str]:
            return frozenset([token for token, kind in kinds if kind in wanted]) or _NONE

        return Fingerprint(
            text=text,
            canonical=_canonical(narrow),
            tokens=tokens,
            features=frozenset(tokens),
            words=of_kind("word", "name", "mark"),
            marks=of_kind("mark"),
            names=of_kind("name"),
            lemmas=of_kind("lemma"),
            plurals=of_kind("plural"),
            stances=stances or _NONE,
            owners=frozenset(map(stem, _OWNER.findall(narrow.lower()))) or _NONE,
            speakers=tuple(
                dict.fromkeys(w in ("you", "你", "您") for w in _SPEAKERS.findall(lower))
            ),
            cased=of_kind("cased"),
            asks=asks,
            traits=of_kind("lemma", "plural").union(
                tokens, _framing(asks | stances), _negated(kinds)
            ),
            payload=payload[1].strip() if payload else "",
        )

    def _read(self, sentence: str) -> Iterator[tuple[str, str]]:
        """Each token with its kind."""
        shouted = sentence.isupper()
        after_number = False
        for position, found in enumerate(_TOKEN.finditer(sentence)):
            token = found[0]
            kind = found.lastgroup
            if kind == "han":
                yield from _read_chinese(token)
            elif kind == "word":
                yield from self._read_word(token, position > 0 and not shouted, after_number)
            elif kind == "quoted":
                yield token[1:-1], "mark"
            elif kind == "number":
                yield re.sub(r",(?=\d{3}\b)", "", token), "mark"
            else:
                yield token.lower() if kind == "code" else token, "mark"
            after_number = kind == "number"

    def _read_word(self, word: str, inside: bool, after_number: bool) -> Iterator[tuple[str, str]]:
        lower = word.lower()
        capital = inside and word != lower and word != "I"
        if inside and word[1:] != lower[1:] or (capital and after_number):
            yield word, "cased"
        lower = lexicon.SPELLINGS.get(lower) or lexicon.PERIODS.get(lower, lower)
        if lower in lexicon.NEGATIONS:
            yield "not", "mark"
        elif capital and (word.isupper() or lower == "may"):  # plan A, the US, in May
            yield stem(lower), "name"
        elif lower in lexicon.FILLERS:
            return
        elif lower in lexicon.GRAMMAR:
            yield lower, "grammar"
        elif lower in lexicon.QUANTITIES or lower.removesuffix("s") in lexicon.CALENDAR:
            yield stem(lower), "mark"
        elif capital or (after_number and len(lower) <= _LONGEST_UNIT):
            yield stem(lower), "name"
        else:
            yield stem(lower), "word"
            yield lemma_of(lower), "lemma"
            if lower.endswith("s"):
                yield lower, "plural"


def lemma_of(word: str) -> str:
    return _DOUBLED.sub(r"\1", _INFLECTION.sub("", word))


def _framing(asks_or_stances: frozenset[str]) -> frozenset[str]:
    """As traits, which no word can be taken for."""
    return frozenset(f"<{name}>" for name in asks_or_stances)


def is_framing(trait: str) -> bool:
    """A kind of question, a stance, or what is negated."""
    return trait.startswith("<")


def _negated(kinds: list[tuple[str, str]]) -> set[str]:
    content = [token for token, kind in kinds if kind in ("word", "name", "mark")]
    return {f"<not {after}>" for token, after in zip(content, content[1:]) if token == "not"}


def _canonical(text: str) -> str:
    spaced = " ".join(text.translate(_WIDE_ENDS).lstrip("¿¡ ").split())
    bare = _FINAL_MARKS.sub("", _SPARE_SPACE.sub("", spaced))
    return bare[:1].lower() + bare[1:]


def _narrow(character: str) -> str:
    """Full-width forms only: NFKC as a whole would turn x² into x2."""
    wide = "\uff01" <= character <= "\uff5e" and character not in "？！；"
    return unicodedata.normalize("NFKC", character) if wide else character


def _read_chinese(run: str) -> Iterator[tuple[str, str]]:
    for word, part in tag_chinese(run):
        word = lexicon.SPELLINGS.get(word, word)
        if word in lexicon.FILLERS:
            continue
        if word in lexicon.GRAMMAR:
            yield word, "grammar"
        elif _CHINESE_MARK.search(word) or part == "t":
            yield word, "mark"
        else:
            yield word, "name" if part.startswith(_CHINESE_NAMES) else "word"


def _asks(parts: list[str], tokens: tuple[str, ...]) -> frozenset[str]:
    asks = set()
    for sentence in parts:
        if sentence.endswith(".") and len(sentence.split()) > _LONGEST_QUESTION_WITH_A_FULL_STOP:
            continue  # "When it is set, the cache is skipped." asks nothing
        # A clause may open with the question; a later "when" or "who" belongs to its grammar.
        openings = [clause.lower().split()[:2] for clause in sentence.split(",")]
        for opening in reversed([words for words in openings if words]):
            first = [lexicon.SPELLINGS.get(word, word) for word in opening]
            if _HOW_MUCH.match(" ".join(first)):
                asks.add("much")
            elif first[0] in lexicon.AUXILIARIES:
                asks.add("whether")
            elif found := _QUESTION_WORDS.intersection(first):
                asks |= found
            else:
                continue
            break
        if HAN.search(sentence):
            asks |= _QUESTION_WORDS.intersection(tokens)
    return frozenset(asks)
