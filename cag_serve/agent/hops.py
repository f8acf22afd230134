"""A search that builds on an earlier one, by following the names that it brought up."""

from cag_serve.agent.slots import names_in
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.text.words import search_terms, sentences, stem, words

FOLLOWED = 2  # earlier chunks
LEADS = 8  # names in each
NAMED_BY_TITLE = 6.0  # logits for a document that is about the very name


def search(
    retriever: Retriever, query: str, question: str, earlier: list[Chunk], access: Access
) -> dict[str, Found]:
    """What each search that was made found. With no earlier chunks there is one."""
    if not earlier:
        # The first of several hops may say nothing of what is finally asked.
        for asked in [query, *names_in(query)[:1]]:
            if (found := retriever.search(asked, access)).chunks:
                break
        return {asked: found}
    searches: dict[str, Found] = {}
    for chunk in earlier[:FOLLOWED]:
        # The query says what to ask of each name; the question makes up for a vague one.
        open_part = _left_open(f"{question} {query}", chunk)
        ranked = []
        for name in _leads(question, chunk):
            asked = f"{name} {open_part}"
            found = retriever.about(name, asked, access, but=chunk.document)
            for other, score in zip(found.chunks, found.scores):
                titled = set(search_terms(other.document.title.partition("(")[0])) == set(
                    search_terms(name)
                )
                ranked.append((score + NAMED_BY_TITLE * titled, other, asked))
        ranked.sort(key=lambda each: -each[0])
        best = list({other: score for score, other, _ in reversed(ranked)}.items())
        best = sorted(best, key=lambda pair: -pair[1])[: retriever.top_k]
        if best:
            searches[ranked[0][2]] = Found(
                [c for c, _ in best], [s for _, s in best], best[-1][1] - NAMED_BY_TITLE
            )
    return searches or {query or question: retriever.search(query or question, access)}


def _leads(question: str, chunk: Chunk) -> list[str]:
    """The names in a chunk that the question lacks, those in its most relevant sentences first."""
    asked = set(search_terms(question))
    ranked = sorted(
        sentences(chunk.text), key=lambda text: -len(asked.intersection(search_terms(text)))
    )
    names = (name for text in [chunk.document.title, *ranked] for name in names_in(text))
    return list(dict.fromkeys(name for name in names if set(search_terms(name)) - asked))[:LEADS]


def _left_open(question: str, chunk: Chunk) -> str:
    held = set(search_terms(chunk.passage))
    return " ".join(dict.fromkeys(word for word in words(question) if stem(word) not in held))
