"""A search that builds on an earlier one, by following the names that it brought up."""

from cag_serve.agent.slots import names_in
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.knowledge.versions import in_edition
from cag_serve.text.words import search_terms, sentences, stem, words

FOLLOWED = 2  # earlier chunks
LEADS = 16  # names in each
NAMED_BY_TITLE = 0.1  # added to the score of a document that is about the very name


def follow(
    retriever: Retriever,
    question: str,
    query: str,
    earlier: list[Chunk],
    access: Access,
    edition: str,
) -> dict[str, Found]:
    """What each search that was made found."""
    searches: dict[str, Found] = {}
    for chunk in earlier[:FOLLOWED]:
        # The query says what to ask of each name; the question makes up for a vague one.
        open_part = in_edition(_left_open(f"{question} {query}", chunk), edition)
        searches |= _elsewhere(retriever, _leads(question, chunk), open_part, chunk, access)
    return searches


def _elsewhere(
    retriever: Retriever, names: list[str], open_part: str, chunk: Chunk, access: Access
) -> dict[str, Found]:
    """What other documents say of the names in `chunk`, under the query that found the best."""
    leads = []
    for name in names:
        query = f"{name} {open_part}"
        for other, score in retriever.about(name, query, access, but=chunk.document).items():
            leads.append((score + NAMED_BY_TITLE * _is_titled(other, name), other, query))
    if not leads:
        return {}
    leads.sort(key=lambda lead: -lead[0])
    scores: dict[Chunk, float] = {}
    for score, other, _ in leads:
        scores.setdefault(other, score - NAMED_BY_TITLE)  # no more than a search would give it
    return {leads[0][2]: Found(scores, essential=len(scores))}


def _is_titled(chunk: Chunk, name: str) -> bool:
    title = chunk.document.title.partition("(")[0]
    return set(search_terms(title)) == set(search_terms(name))


def _leads(question: str, chunk: Chunk) -> list[str]:
    """The names in a chunk that the question lacks, those in its most relevant sentences first."""
    asked = set(search_terms(question))

    def relevance(sentence: str) -> int:
        return len(asked.intersection(search_terms(sentence)))

    ranked = sorted(sentences(chunk.text), key=relevance, reverse=True)
    names = (name for text in [chunk.document.title, *ranked] for name in names_in(text))
    new_names = (name for name in names if set(search_terms(name)) - asked)
    return list(dict.fromkeys(new_names))[:LEADS]


def _left_open(question: str, chunk: Chunk) -> str:
    held = set(search_terms(chunk.passage))
    return " ".join(dict.fromkeys(word for word in words(question) if stem(word) not in held))
