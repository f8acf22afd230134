"""Does a question hold anything that the wordings of an answer lack?"""

from dataclasses import dataclass

from cag_serve.entries.entry import Wording
from cag_serve.matching.fingerprint import Fingerprinter
from cag_serve.matching.match import Offer, Search

LATEST = 100  # of its entry's wordings are read, beside the nearest


@dataclass(eq=False)
class Novelty:
    fingerprints: Fingerprinter

    def added_by(self, search: Search, offer: Offer, served: list[Wording]) -> str | None:
        wordings = dict.fromkeys(served + offer.wording.entry.wordings[-LATEST:])
        known = [self.fingerprints.of(w.question, tenant=search.tenant) for w in wordings]
        asked = self.fingerprints.of(search.question, tenant=search.tenant)
        if asked.words.difference(*(each.words for each in known)):
            return "it adds something to the questions that the answer is known to serve"
        return None
