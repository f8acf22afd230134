"""The heading that names a whole document, if one does."""

import re

from markdown_it import MarkdownIt

from cag_serve.knowledge.readers.content import Content

TITLE_WITHIN = 4000  # characters from the top

_PARSER = MarkdownIt().disable("inline")
_ANCHOR = re.compile(r"\{\s*[#.:][^{}]*\}\s*$")


def title_heading(content: Content) -> str | None:
    """The first heading, if it is of level 1, or opens the text and outranks all the others."""
    if not content.may_have_a_title:
        return None
    tokens = _PARSER.parse(content.markdown[:TITLE_WITHIN])
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            level = int(token.tag[1])
            rest = content.markdown.split("\n", token.map[1])[token.map[1] :]
            has_a_peer = rest and re.search(rf"^#{{1,{level}}} ", rest[0], re.M)
            if level == 1 or (index == 0 and not has_a_peer):
                return _ANCHOR.sub("", tokens[index + 1].content).rstrip()
            return None
    return None
