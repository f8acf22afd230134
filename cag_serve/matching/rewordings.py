"""Whether one question rewords another, judged from the two texts alone."""

from dataclasses import dataclass

from cag_serve.encoders.embedder import Embedder
from cag_serve.encoders.entailment import Entailment, differing_parts
from cag_serve.matching import guards
from cag_serve.matching.fingerprint import Fingerprint
from cag_serve.text.words import HAN

MIN_COSINE = 0.84
MIN_COSINE_ALONE = 0.9  # where only the embedder reads the language
MIN_ENTAILMENT = 0.8
MIN_FOR_OTHER_WORDS = 0.9
MIN_FOR_KNOWN_WORDS = 0.6
MAX_CONTRADICTION = 0.3
UNREAD = "the models do not read its language"


@dataclass(frozen=True, slots=True)
class Comparison:
    entailment: float = 0.0  # how surely each question follows from the other
    doubt: str | None = None  # why they may not ask the same


class Rewordings:
    """Passes equal text, and what a model that reads both questions finds to be the same."""

    def __init__(self, embedder: Embedder, entailment: Entailment) -> None:
        self._embedder = embedder
        self._entailment = entailment

    def compare(
        self, asked: Fingerprint, known: Fingerprint, cosine: float, tenant: str
    ) -> Comparison:
        if asked.canonical == known.canonical:
            return Comparison(1.0)
        if doubt := guards.conflict(asked, known):
            return Comparison(doubt=doubt)
        if not self._model_reads(asked, known):
            return self._by_embedder(asked, known, cosine)
        if cosine < MIN_COSINE:
            return Comparison(doubt="not similar enough")
        if asked.words == known.words:
            least = MIN_ENTAILMENT
            entailed = self._either_way(asked, known, tenant)
        else:
            least = MIN_FOR_OTHER_WORDS
            entailed = self._entailment.both_ways(asked.text, known.text, tenant, least)
        if entailed < least:
            return Comparison(entailed, "an inference model sees a difference")
        return Comparison(entailed)

    def follows_from(self, known: Fingerprint, asked: Fingerprint, tenant: str) -> bool:
        """Whether `asked` says no more than `known` does."""
        if not self._model_reads(asked, known):
            return False
        entails, _ = self._entailment.infer(known.text, asked.text, tenant=tenant)
        return entails > MIN_FOR_KNOWN_WORDS

    def _either_way(self, asked: Fingerprint, known: Fingerprint, tenant: str) -> float:
        """The stronger direction's entailment, or 0 if either contradicts.

        For questions of which neither can be the narrower. The model learned on statements,
        and often misses one direction between two questions.
        """
        texts = differing_parts(known.text, asked.text)
        strongest = 0.0
        for premise, hypothesis in (texts, texts[::-1]):
            entails, contradicts = self._entailment.infer(premise, hypothesis, tenant=tenant)
            if contradicts > MAX_CONTRADICTION:
                return 0.0
            strongest = max(strongest, entails)
        return strongest

    def _model_reads(self, *texts: Fingerprint) -> bool:
        return all(self._entailment.encoder.reads_language(text.text) for text in texts)

    def _by_embedder(self, asked: Fingerprint, known: Fingerprint, cosine: float) -> Comparison:
        """Only in Chinese do the guards see enough to cover what an embedder blurs."""
        reads = self._embedder.encoder.reads_language
        if not all(HAN.search(text) and reads(text) for text in (asked.text, known.text)):
            return Comparison(doubt=UNREAD)
        if cosine < MIN_COSINE_ALONE or asked.features != known.features:
            return Comparison(doubt="not similar enough")
        return Comparison(cosine)
