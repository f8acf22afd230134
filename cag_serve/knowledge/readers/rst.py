"""reStructuredText. Docutils reads it, and is taught what Sphinx adds."""

import html
import re
from collections import defaultdict
from typing import Any

from docutils import core, nodes
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.languages import en
from docutils.utils import unescape

from cag_serve.knowledge.readers.content import Content
from cag_serve.knowledge.readers.front_matter import is_about_access
from cag_serve.knowledge.readers.html import from_html

ERROR = 3  # the level of a message about text that could not be parsed

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,  # a document must not read the server's files
    "embed_stylesheet": False,
    "report_level": 5,
    "halt_level": 5,
    "strip_comments": True,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "initial_header_level": 1,
    "syntax_highlight": "none",
    "math_output": "LaTeX",
    "toc_backlinks": False,
    "line_length_limit": 100_000,
}
_DIRECTIVE = re.compile(r"\.\. +(?:\|[^|\n]+\| +)?([\w:+.-]+?) ?::(?!\S)")
_ROLE = re.compile(r":([\w:+.-]{1,60}):`|`:([\w:+.-]{1,60}):")
_TARGET = re.compile(r"(?<=\S)\s*<[^<>]+>$")
_NAMED_LINK = re.compile(r"^`?([^`]+?)`?__?$")

_OF_CODE = {
    *("code", "code-block", "sourcecode", "code-tab", "doctest", "testcode", "testoutput"),
    *("ipython", "prompt", "productionlist", "math", "mermaid", "graphviz"),
}
_OF_PANELS = {"tab", "tab-item", "group-tab", "code-tab", "dropdown", "collapse", "toggle"}
_UNSHOWN = {
    *("toctree", "index", "highlight", "module", "currentmodule", "rst-class", "cssclass"),
    *("todo", "ifconfig", "literalinclude", "testsetup", "testcleanup", "tabularcolumns"),
    *("sectionauthor", "moduleauthor", "codeauthor", "default-domain", "program", "spelling"),
}
_CAPTIONS = {
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "versionremoved": "Removed in version",
    "deprecated": "Deprecated since version",
    "seealso": "See also:",
}
_ROLES_OF_CODE = {"samp", "file", "command", "kbd", "envvar", "option"}


def from_rst(text: str) -> Content:
    """It changes Docutils' tables of names, so it is for a process of its own."""
    for name in {name.lower() for name in _DIRECTIVE.findall(text)}:
        if name not in en.directives or name in _OF_CODE or name == "class":
            directives.register_directive(name, _AnyDirective)
    for name in {(before or after).lower() for before, after in _ROLE.findall(text)}:
        if name not in en.roles:
            roles.register_local_role(name, _any_role)
    tree = core.publish_doctree(text, settings_overrides=_SETTINGS)
    fields = _stated_access(tree)
    _keep_what_is_shown(tree)
    settings = _SETTINGS | {"output_encoding": "unicode"}
    page = core.publish_from_doctree(tree, writer="html5", settings_overrides=settings)
    return Content(from_html(page).markdown, fields)


def _stated_access(tree: nodes.document) -> dict[str, str]:
    """The fields at a page's top are its front matter."""
    top = next((node for node in tree.children if not isinstance(node, nodes.Invisible)), None)
    fields = top.findall(nodes.field) if isinstance(top, nodes.field_list) else ()
    stated = {field[0].astext().lower(): field[1].astext() for field in fields}
    return {name: value.strip("[]") for name, value in stated.items() if is_about_access(name)}


def _keep_what_is_shown(tree: nodes.document) -> None:
    for message in list(tree.findall(nodes.system_message)):
        if message["level"] >= ERROR:  # such as a table with a crooked border
            sources = list(message.findall(nodes.literal_block))
            message.parent.replace(message, sources)
    for image in list(tree.findall(nodes.image)):  # the writer would open its file
        name = image.get("alt", "") if isinstance(image.parent.parent, nodes.entry) else ""
        image.parent.replace(image, nodes.inline("", name))
    for reference in list(tree.findall(nodes.inline)):
        target = tree.ids.get(tree.nameids.get(reference.get("label", "")) or "")
        if target and (title := target.next_node(_is_a_title)) and title.parent is target:
            reference[:] = [nodes.Text(title.astext())]
    for unknown in list(tree.findall(nodes.problematic)):  # its target is in another file
        unknown[:] = [nodes.Text(_NAMED_LINK.sub(r"\1", unknown.astext()))]
    for note in list(tree.findall(lambda node: isinstance(node, nodes.footnote | nodes.citation))):
        if paragraph := note.next_node(nodes.paragraph):
            paragraph.insert(0, nodes.Text(f"[{note[0].astext()}] "))
            note.parent.replace(note, note[1:])
    for literal in tree.findall(nodes.literal):
        literal["classes"].append("code")
    if tree.children and isinstance(tree[0], nodes.field_list) and tree.next_node(nodes.section):
        del tree[0]  # Sphinx takes fields above the title for settings


def _is_a_title(node: nodes.Node) -> bool:
    """A reference to a section, a table or a figure shows this."""
    return isinstance(node, nodes.title | nodes.caption)


class _AnyOptions(defaultdict[str, Any]):
    def __bool__(self) -> bool:
        return True


class _AnyDirective(Directive):
    """Shows its argument, and its content under that."""

    optional_arguments = 1
    final_argument_whitespace = True
    has_content = True
    option_spec = _AnyOptions(lambda: directives.unchanged)

    def run(self) -> list[nodes.Node]:
        name = self.name.lower().rpartition(":")[2]
        argument = "".join(self.arguments)
        is_for_others = name == "only" and not re.search(r"(?<!not )html|not (?!html)", argument)
        if name in _UNSHOWN or is_for_others or "hide" in self.options:
            return []
        body = nodes.container()
        if name in _OF_CODE:
            if caption := self.options.get("caption"):
                body += nodes.paragraph("", caption)
            code = "\n".join(self.content) or argument
            body += nodes.literal_block("", code)
        else:
            body += self._caption(name, argument)
            self.state.nested_parse(self.content, self.content_offset, body)
        if name not in _OF_PANELS:
            return [body]
        label = argument.split(maxsplit=1)[-1] if name == "code-tab" and argument else argument
        start = f"<details><summary>{html.escape(label)}</summary>"
        return [
            nodes.raw("", start, format="html"),
            body,
            nodes.raw("", "</details>", format="html"),
        ]

    def _caption(self, name: str, argument: str) -> list[nodes.Node]:
        if name in _OF_PANELS or name in ("only", "grid"):
            return []
        if name in _CAPTIONS or "`" in argument:
            text = f"{_CAPTIONS.get(name, '')} {argument}".strip()
            return [nodes.paragraph("", "", *self.state.inline_text(text, self.lineno)[0])]
        return [nodes.paragraph("", line) for line in argument.splitlines()]  # such as signatures


def _any_role(name: str, source: str, text: str, *_: Any, **__: Any) -> tuple[list[Any], list[Any]]:
    """A cross-reference shows its own title, else what it refers to."""
    text = unescape(text)
    if name in _ROLES_OF_CODE:
        return [nodes.literal(source, text)], []
    shown = _TARGET.sub("", text).lstrip("!")
    if shown.startswith("~"):
        shown = shown[1:].rpartition(".")[2]
    if name == "ref" and shown == text:  # if it is on another page, its label is all there is
        return [nodes.inline(source, re.sub("[-_]", " ", text), label=text.lower())], []
    return [nodes.inline(source, shown)], []
