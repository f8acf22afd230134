"""The routes behind the dashboard's figures, and for feedback, review and erasure."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.bodies import EraseBody, FeedbackBody, Limit, Offset, OfTenant
from cag_serve.api.gate import Visit
from cag_serve.api.payloads import json_response, read_body
from cag_serve.core.ids import parse_id, serial_of
from cag_serve.operating.feedback import Thumb
from cag_serve.service import Service
from cag_serve.settings.base import Tenant
from cag_serve.store.counters import HOURS_KEPT

Hours = Annotated[int, Query(ge=1, le=HOURS_KEPT)]
FixId = Annotated[str, Path(pattern=r"^[0-9a-f]{32}\.[\w.@-]{0,100}$")]


def add_routes(router: APIRouter, service: Service) -> None:
    operator = service.operator

    @router.post("/feedback")
    async def give_feedback(http: Http) -> Response:
        body = await read_body(http, FeedbackBody)
        sender = Visit.of(http).sender
        tenant = None if sender.admin else sender.tenant
        comment = (body.comment or "").strip()
        thumb = Thumb(body.completion_id, body.correct, comment, tenant, sender.is_public)
        await operator.feedback.record(thumb)
        return json_response({"recorded": True})

    @router.post("/erase")
    async def erase(http: Http) -> Response:
        body = await read_body(http, EraseBody)
        await operator.requests.save_waiting()
        return json_response(await operator.erasure.erase(body.tenant, body.user))

    @router.delete("/requests/{id}")
    async def erase_request(id: str) -> Response:
        request = await operator.requests.row(serial_of(id) or parse_id(id))
        return json_response({"id": id} | await operator.erasure.erase_request(request))

    @router.get("/stats")
    async def stats() -> Response:
        return json_response(await operator.statistics.report())

    @router.get("/review")
    async def review_queue(
        tenant: OfTenant = None, limit: Limit = 50, offset: Offset = 0
    ) -> Response:
        return json_response(await service.review.items(tenant, limit, offset))

    @router.delete("/review/{id}")
    async def dismiss(id: str) -> Response:
        await service.review.dismiss(parse_id(id))
        return json_response({"id": id, "deleted": True})

    @router.get("/tenants")
    async def list_tenants() -> Response:
        return json_response({"object": "list", "data": operator.overview.tenants()})

    @router.get("/overview")
    async def get_overview(tenant: Tenant | None = None, hours: Hours = 24) -> Response:
        return json_response(await operator.overview.report(tenant, hours))

    @router.get("/fixes")
    async def list_fixes(
        tenant: Tenant | None = None, limit: Limit = 50, offset: Offset = 0, dismissed: bool = False
    ) -> Response:
        return json_response(await operator.fixes.report(tenant, limit, offset, dismissed))

    @router.put("/fixes/{id}/dismissal")
    async def dismiss_fix(id: FixId) -> Response:
        await operator.fixes.dismiss(id)
        return json_response({"id": id, "dismissed": True})

    @router.delete("/fixes/{id}/dismissal")
    async def restore_fix(id: FixId) -> Response:
        await operator.fixes.restore(id)
        return json_response({"id": id, "dismissed": False})
