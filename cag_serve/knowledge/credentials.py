"""Tells a file of keys and passwords from a page that speaks of them."""

import re

from cag_serve.knowledge.readers.formats import format_of

DATA_FORMATS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")
SHORTEST_SECRET = 6  # characters
LONGEST_WORD = 24  # a longer run of letters is no word

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----\W{0,200}[\w+/]{40}")
_LOGIN_IN_A_URL = re.compile(r"://[^\s/:@]{0,100}:(?P<value>[^\s/@]{1,200})@")
_SECRET_FIELD = re.compile(
    r"(?:pass(?:word|wd|phrase)|\bpwd|secret|(?<!page)(?<!page_)token|\bauth|credentials?"
    r"|(?:api|access|account|private|secret|signing)[ _-]?key)"
    r"(?:; value)?"  # where each record is a name and a value
    r"[\"']?[ \t]{0,4}[:=][ \t]{0,4}[\"']?(?P<value>[^\s\"';]{1,4000}+)[\"']?(?=[;,]|$)",
    re.I | re.M,
)
# Keys that their issuers mark, so that they are known under any name.
_MARKED_KEY = re.compile(
    r"\b(?P<value>AKIA[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abpr]-|[sr]k_live_|hf_|sk-)(?=[\w-]{0,99}\w{20})[\w-]{24,})"
)
_PLACEHOLDER = re.compile(r"^[<{\[]|^\$[{A-Z]|^https?:|\.\.\.|\*\*\*|xxx|your|example$", re.I)
_ASSIGNMENT = re.compile(r"\s*(?:\[.*\]|#.*|(?:export )?[\w.\"-]+ ?[:=] ?\S*)\s*")
_SCHEMA = re.compile(r"(?:^- |; )(?:openapi|swagger|\$schema): ", re.M)
_NAMED_FOR_SECRETS = re.compile(r"credential|secret|password", re.I)


def holds_credentials(path: str, text: str) -> bool:
    """`text` is what a reader made of it, where each value of a data file follows its name."""
    if _PRIVATE_KEY.search(text):
        return True
    is_data = format_of(path) in DATA_FORMATS and not _SCHEMA.search(text)
    if not is_data and not _is_mostly_assignments(text):
        return False
    forms = (_SECRET_FIELD, _LOGIN_IN_A_URL, _MARKED_KEY)
    values = [found["value"] for form in forms for found in form.finditer(text)]
    values = [v for v in values if len(v) >= SHORTEST_SECRET and not _PLACEHOLDER.search(v)]
    if _NAMED_FOR_SECRETS.search(path.rpartition("/")[2]):
        return bool(values)
    return not all(map(_is_a_word, values))


def _is_mostly_assignments(text: str) -> bool:
    """As a `.env` or `.ini` file is, under whatever name."""
    lines = [line for line in text.splitlines() if line.strip()]
    others = sum(not _ASSIGNMENT.fullmatch(line) for line in lines)
    return others <= len(lines) / 4 and "```" not in text


def _is_a_word(value: str) -> bool:
    """As in a file of translations, or a schema's `password: string`."""
    return not value.isascii() or (value.rstrip(".:?").isalpha() and len(value) <= LONGEST_WORD)
