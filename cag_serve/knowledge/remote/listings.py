"""The URLs that a sitemap or a page lists."""

import gzip
import io
import zlib
from dataclasses import dataclass

from bs4 import BeautifulSoup, SoupStrainer
from lxml import etree
from yarl import URL

from cag_serve.knowledge.readers.formats import PAGE_FORMATS, format_of, media_type_of
from cag_serve.knowledge.remote.host import Download, Unreached, resolve

MAX_SITEMAP_BYTES = 50 << 20  # unpacked, as sitemaps.org has it
SITEMAP_SUFFIXES = (".xml", ".gz")
_GZIP = b"\x1f\x8b"
_ROOTS = ("urlset", "sitemapindex")


@dataclass(frozen=True, slots=True)
class Sitemap:
    pages: list[URL]
    sitemaps: list[URL]


def is_sitemap(asked: URL, reply: Download) -> bool:
    """By what it is called, so that an error page in its place is not taken for the site."""
    media_type = media_type_of(reply.content_type)
    return asked.suffix in SITEMAP_SUFFIXES or media_type.endswith(("/xml", "gzip"))


def read_sitemap(reply: Download) -> Sitemap:
    try:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
        root = etree.fromstring(_unpacked(reply.data).lstrip(), parser)
    except (etree.XMLSyntaxError, OSError, EOFError, zlib.error):
        raise Unreached("it is not a whole sitemap") from None
    if etree.QName(root).localname not in _ROOTS:
        raise Unreached("it is not a sitemap")

    def listed(kind: str) -> list[URL]:
        places = [place.text for place in root.iterfind(f"{{*}}{kind}/{{*}}loc") if place.text]
        return [url for place in places if (url := resolve(reply.url, place))]

    return Sitemap(listed("url"), listed("sitemap"))


def links_of(reply: Download) -> list[URL]:
    if format_of(reply.url.path, reply.content_type) not in PAGE_FORMATS:
        return []
    page = BeautifulSoup(reply.data, "lxml", parse_only=SoupStrainer(["a", "base"], href=True))
    stated = page.find("base")
    base = (stated and resolve(reply.url, str(stated["href"]))) or reply.url
    links = (resolve(base, str(anchor["href"])) for anchor in page.find_all("a", href=True))
    return list(dict.fromkeys(filter(None, links)))


def _unpacked(data: bytes) -> bytes:
    if not data.startswith(_GZIP):
        return data
    unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SITEMAP_BYTES + 1)
    if len(unpacked) > MAX_SITEMAP_BYTES:
        raise Unreached(f"it unpacks to more than {MAX_SITEMAP_BYTES} bytes")
    return unpacked
