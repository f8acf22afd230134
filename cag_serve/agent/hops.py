"""A search that builds on an earlier one, by following the names that it brought up."""

from cag_serve.agent.slots import names_in
from cag_serve.knowledge.documents import Access, Chunk
from cag_serve.knowledge.retrieval import Found, Retriever
from cag_serve.text.words import search_terms, sentences, stem, words

LEADS = 6


def leads(question: str, chunk: Chunk) -> list[str]:
    """The names in a chunk that the question lacks, those in its most relevant sentences first."""
    asked = set(search_terms(question))
    ranked = sorted(sentences(chunk.text), key=lambda text: -len(asked.intersection(search_terms(text))))
    names = (name for text in [chunk.document.title, *ranked] for name in names_in(text))
    return list(dict.fromkeys(name for name in names if set(search_terms(name)) - asked))[:LEADS]


def unanswered(question: str, chunk: Chunk) -> str:
    """The words of the question that a chunk leaves open."""
    held = set(search_terms(chunk.passage))
    return " ".join(word for word in words(question) if stem(word) not in held)


def search(retriever: Retriever, query: str, question: str, earlier: list[Chunk], access: Access) -> dict[str, Found]:
    return {query: retriever.search(query, access)}
