"""Whether a replica is fit to serve."""

from dataclasses import dataclass
from typing import Any

from cag_serve.core.errors import DatabaseDown, Unavailable
from cag_serve.core.tasks import Tasks
from cag_serve.engines.base import Engine
from cag_serve.knowledge.base import KnowledgeBase
from cag_serve.matching.exam import Exam
from cag_serve.store.changelog import ChangeLog


@dataclass(eq=False)
class Health:
    engine: Engine
    knowledge: KnowledgeBase
    changes: ChangeLog
    tasks: Tasks
    exam: Exam

    def report(self) -> dict[str, Any]:
        """With no working checker a replica still serves, only with fewer hits."""
        self.require_life()
        self.knowledge.require_current()
        if stuck := self.tasks.stuck():
            listed = ", ".join(f"{name} ({cause})" for name, cause in stuck.items())
            raise Unavailable(f"Background work keeps failing: {listed}.", code="task_failing")
        return {"status": "ok", "checker": self.exam.condition()}

    def require_life(self) -> None:
        """Raises for what only a restart mends."""
        checker = self.exam.checker
        if self.engine.is_dead() or (checker and checker.engine.is_dead()):
            raise Unavailable("The engine has died.", code="engine_dead")
        if self.changes.lost_its_place:
            raise DatabaseDown("The database's history is no longer the one that was loaded.")
