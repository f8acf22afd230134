"""Hands a finished answer to everything that learns from one. None of them makes a client wait."""

from dataclasses import dataclass, field

from cag_serve.cache.finder import Finder
from cag_serve.core.tasks import Backlog
from cag_serve.matching.learner import Learner
from cag_serve.operating.proposals import Proposals
from cag_serve.serving.audits import AT_ONCE, Auditor
from cag_serve.serving.first_turns import FirstTurns
from cag_serve.serving.generation import Generated
from cag_serve.serving.sharing import Sharing

WAITING = 2000


@dataclass(eq=False)
class FollowUps:
    finder: Finder
    learner: Learner
    auditor: Auditor
    sharing: Sharing
    first_turns: FirstTurns
    proposals: Proposals
    shadow_checks: Backlog[Generated] = field(init=False)

    def __post_init__(self) -> None:
        self.shadow_checks = Backlog(self._check_in_shadow, WAITING, AT_ONCE)

    def generated(self, fresh: Generated) -> None:
        if self.finder.is_shadow and fresh.lookup.is_open:
            self.shadow_checks.offer(fresh)
        else:
            self.auditor.generated(fresh)
        if stored := fresh.stored:
            self.learner.backlog.offer(stored)
            self.sharing.generated(fresh)
            self.first_turns.generated(fresh)
            if stored.vector is not None:
                self.proposals.missed(fresh.lookup, stored.vector, stored.wording.cost)

    async def _check_in_shadow(self, fresh: Generated) -> None:
        """No client should wait for a check that cannot give it a hit."""
        lookup = fresh.lookup
        await self.finder.check(lookup)
        if fresh.stored:
            self.finder.findings.add_verdicts(fresh.stored.wording, lookup)
        self.auditor.sample(lookup)
        self.auditor.generated(fresh)
