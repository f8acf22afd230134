"""Semantic hits drawn at random, for a person to call right or wrong."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from cag_serve.core.errors import BadRequest, Conflict
from cag_serve.core.ids import parse_id
from cag_serve.matching.errors import SPOT_CHECK, Label, error_report
from cag_serve.matching.labels import Labels
from cag_serve.operating.feedback import Feedback, HitRecord, Served
from cag_serve.operating.requests import WITHHELD, RecentRequests
from cag_serve.store.changelog import ChangeLog
from cag_serve.store.schema import requests
from cag_serve.store.store import Store

SAMPLED = ("semantic", WITHHELD)


@dataclass(eq=False)
class SpotChecks:
    recent: RecentRequests
    feedback: Feedback
    labels: Labels
    store: Store
    changes: ChangeLog

    async def queue(self, tenant: str | None, limit: int, offset: int) -> dict[str, Any]:
        """In the order of their ids, which are random: any beginning of it is a fair sample."""
        await self.recent.save_waiting()
        waiting = [
            requests.c.cache.in_(SAMPLED),
            requests.c.verdict.is_(None),
            requests.c.served.is_not(None),
            *([requests.c.tenant == tenant] if tenant else []),
        ]
        first = select(requests).where(*waiting).order_by(requests.c.id)
        rows, total = await self.store.page(first, limit, offset)
        data = list(map(self.recent.describe, rows))
        return {"object": "list", "data": data, "total": total, "error": self._error(tenant)}

    async def judge(self, id: int, agreed: bool | None) -> None:
        """A hit that is wrong is not served for its question again, and goes to review.

        `agreed` is None for one that is right but incomplete.
        """
        row = await self.recent.row(id)
        if row.cache not in SAMPLED:
            raise BadRequest("Only a semantic hit has a spot check. Send feedback for any other.")
        unjudged = requests.update().where(requests.c.id == id, requests.c.verdict.is_(None))
        claim = unjudged.values(verdict=agreed is not False)
        if not await self.store.run(lambda db: db.execute(claim).rowcount):
            raise Conflict("That hit has a verdict already.")
        served = await self._served(row)
        if served:
            await self.feedback.rate(served, agreed, SPOT_CHECK)
        else:  # its answer has gone since, and leaving it out would flatter the sample
            self.labels.add(row.tenant, Label(SPOT_CHECK, agreed, [1]), None, None)
        await self.changes.everywhere()

    async def _served(self, row: Row[Any]) -> Served | None:
        if row.cache != WITHHELD:
            return await self.feedback.served(row.details["completion_id"])
        wording = self.feedback.table.wordings.get(parse_id(row.details["withheld"]))
        asked = {"question": row.question, "scope": row.scope}
        return Served(wording, HitRecord(row.id, row.user, asked)) if wording else None

    def _error(self, tenant: str | None) -> dict[str, Any]:
        tenants = self.labels.tenants.items()
        calibrations = [calibration for name, calibration in tenants if tenant in (None, name)]
        return error_report([label for each in calibrations for label in each.latest(SPOT_CHECK)])
