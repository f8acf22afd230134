"""How every format writes superscripts, struck text, links, lists' numbers and symbols."""

import re
from string import ascii_lowercase

_JOINS_ITS_NEIGHBOUR = re.compile(r"[-+−]?\w")
_ORDINAL_OR_TRADEMARK = re.compile(r"st|nd|rd|th|TM|SM")
_NO_ADDRESS = re.compile(r"\s*(?:#|javascript:|data:|$)", re.I)
_ROMAN_DIGITS = "m cm d cd c xc l xl x ix v iv i".split()
_ROMAN = dict(zip(_ROMAN_DIGITS, (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1)))
LAST_ROMAN = 3999

PRIVATE = 0xF000  # Office and its PDFs store these fonts' codes from here on too

# These fonts draw another sign than the letter that is stored: in Symbol, "5 mg" shows 5 μg.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
        "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(
    enumerate(
        "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑",
        0xA0,
    )
)
# Of the picture fonts, the signs that forms and tables use.
_WINGDINGS = dict(zip(b"\xfc\xfb\xfe\xfd\xa8oqx\xe0\xe8\xdf\xa7l(*", "✓✗☑☒☐☐☐☒→→←▪●☎✉"))
_WINGDINGS_2 = dict(zip(b"POR\xa3QST", "✓✗☑☐☒☒☒"))
_SIGNS = {
    "symbol": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings 2": _WINGDINGS_2,
    "webdings": dict(zip(b"ar", "✓✗")),
}
_PRIVATE_SIGNS = {
    font: {PRIVATE + code: sign for code, sign in signs.items()} for font, signs in _SIGNS.items()
}


def superscript(text: str) -> str:
    """With a caret, since Unicode's own superscripts are normalised to digits: $49¹ to $491."""
    if _JOINS_ITS_NEIGHBOUR.match(text) and not _ORDINAL_OR_TRADEMARK.fullmatch(text.strip()):
        return f"^{text}"
    return text


def subscript(text: str, before: str) -> str:
    """CO2 reads well, but 101 in base 2 must not read 1012."""
    return f"_{text}" if before[-1:].isdigit() and text[:1].isdigit() else text


def link(text: str, address: str) -> str:
    label = text.strip()
    if not label or _NO_ADDRESS.match(address) or address.removeprefix("mailto:") in label:
        return text
    return text.replace(label, f"[{label}]({address.strip()})", 1)


def struck(text: str) -> str:
    return f"~~{text}~~" if text.strip() else text


def list_marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "*"
    if kind == "decimal" or not 0 < number <= LAST_ROMAN:
        return f"{number}."
    if kind.endswith("alpha"):
        rounds, index = divmod(number - 1, len(ascii_lowercase))
        text = ascii_lowercase[index] * (rounds + 1)
    else:
        text = ""
        for digits, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += digits * times
    return f"{text.upper()}." if kind.startswith("upper") else f"{text}."


def draws_symbols(font: str | None) -> bool:
    return (font or "").lower() in _SIGNS


def as_drawn(text: str, font: str | None) -> str:
    name = (font or "").lower()
    return text.translate(_SIGNS[name] | _PRIVATE_SIGNS[name]) if name in _SIGNS else text


def without_private_codes(text: str, font: str | None) -> str:
    return text.translate(_PRIVATE_SIGNS.get((font or "").lower(), {}))
