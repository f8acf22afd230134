"""The settings that a Word document's runs and paragraphs take from their styles."""

from lxml import etree

from cag_serve.knowledge.readers.package import Element

MAX_INHERITANCE = 50  # styles, which may be based on each other in a circle


class Setting:
    """One setting, such as rPr/vanish, with its value in each style that sets or inherits it."""

    def __init__(self, style_sheet: Element, path: str, attribute: str = "val") -> None:
        self._path = "/".join(f"{{*}}{name}" for name in path.split("/"))
        self._attribute = attribute
        self._by_style: dict[str, str] = {}
        defaults = map(self._own, style_sheet.iterfind("{*}docDefaults/*"))
        self.default = next(filter(None, defaults), None)
        styles = {value_of(style, "styleId"): style for style in style_sheet.iter("{*}style")}
        for id in styles:
            base = id
            for _ in range(MAX_INHERITANCE):
                if base not in styles:
                    break
                if (own := self._own(styles[base])) is not None:
                    self._by_style[id] = own
                    break
                base = value_of(styles[base].find("{*}basedOn"))

    def of_paragraph(self, paragraph: Element) -> str | None:
        own = self._own(paragraph)
        return self._of_style(paragraph) if own is None else own

    def of_run(self, run: Element) -> str | None:
        """The run's own value, else its style's, else its paragraph's style's."""
        own = self._own(run)
        if own is not None or not self._by_style:
            return own
        of_paragraph = self._of_style(next(run.iterancestors("{*}p"), run))
        return self._by_style.get(value_of(run.find("{*}rPr/{*}rStyle")), of_paragraph)

    def _of_style(self, paragraph: Element) -> str | None:
        settings = next(iter(paragraph), paragraph)  # first, and a search would pass every run
        return self._by_style.get(value_of(settings.find("{*}pStyle")))

    def _own(self, element: Element) -> str | None:
        found = element.find(self._path)
        return None if found is None else value_of(found, self._attribute)


def value_of(element: Element | None, attribute: str = "val") -> str:
    if element is None:
        return ""
    return str(element.get(etree.QName(element, attribute), ""))


def add(parent: Element, name: str, **attributes: str) -> Element:
    """A last child, in Word's namespace."""
    named = {etree.QName(parent, key).text: value for key, value in attributes.items()}
    return etree.SubElement(parent, etree.QName(parent, name), named)
