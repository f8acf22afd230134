"""Stops the start for a restriction that would not hold, as a misspelt path rule would not."""

import logging
from collections.abc import Iterable, Mapping

from sqlalchemy import select

from cag_serve.core.errors import StartError
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.knowledge.patterns import matches
from cag_serve.knowledge.readers.front_matter import UnclearReaders
from cag_serve.knowledge.storage import read_details
from cag_serve.store.schema import documents

log = logging.getLogger(__name__)

MOST_NAMED = 10  # files


def check_pages(problems: Mapping[str, str]) -> None:
    unclear = [
        f"{id}: {why}" for id, why in problems.items() if why.startswith(UnclearReaders.OPENING)
    ]
    if unclear:
        raise StartError(
            f"knowledge.sources: correct these files, or list them in knowledge.exclude"
            f" ({len(unclear)} in all):\n" + "\n".join(unclear[:MOST_NAMED])
        )


async def check_rules(knowledge: KnowledgeBase, seen: Iterable[str], is_all_read: bool) -> None:
    """Stops the start for a rule that names tenants, and warns of any other."""
    settings = knowledge.settings
    if not settings.sources or not (settings.types or settings.exclude):
        return  # with no sources, every document is still to come
    paths = [*seen, *(table.id for table in settings.tables.values())]
    query = select(documents.c.details).where(documents.c.details.is_not(None))
    for row in await knowledge.store.rows(query):
        document, placement = read_details(row.details)
        paths += [document.id, *placement.other_paths]

    def idle(patterns: list[str]) -> list[str]:
        return [pattern for pattern in patterns if not matches([pattern], paths)]

    for pattern in idle(settings.exclude):
        log.warning("knowledge.exclude: %r matches no file", pattern)
    for name, kind in settings.types.items():
        for pattern in idle([] if kind.may_be_empty else kind.paths):
            problem = f"knowledge.types.{name}.paths: {pattern!r} matches no file"
            if kind.tenants is not None and is_all_read:
                raise StartError(
                    f"{problem}, so it protects none. Correct it,"
                    " or set may_be_empty: true if its documents come later"
                )
            log.warning("%s", problem)
