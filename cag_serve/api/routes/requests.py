"""The routes that tell what happened to a request, or would, and whether its answer was right."""

from typing import Literal

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.bodies import ExplainBody, Limit, Offset, OfTenant, VerdictBody
from cag_serve.api.intake import Intake
from cag_serve.api.payloads import json_response, read_body
from cag_serve.core.ids import parse_id
from cag_serve.service import Service

Ending = Literal["exact", "semantic", "partial", "miss", "bypass", "failed"]


def add_routes(router: APIRouter, service: Service, intake: Intake) -> None:
    recent = service.operator.requests
    spot_checks = service.operator.spot_checks

    @router.get("/requests")
    async def list_requests(
        q: str = "",
        tenant: OfTenant = None,
        cache: Ending | None = None,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Response:
        return json_response(await recent.search(q, tenant, cache, limit, offset))

    @router.get("/requests/{id}")
    async def get_request(id: str) -> Response:
        return json_response(recent.describe(await recent.row(parse_id(id))))

    @router.post("/explain")
    async def explain(http: Http) -> Response:
        body = await read_body(http, ExplainBody)
        if body.cache_control is not None:
            headers = [(b"cache-control", body.cache_control.encode())]
            http = Http({**http.scope, "headers": headers})
        _, request = intake.chat_request(body.request, http, body.tenant)
        return json_response(await service.operator.explanations.explain(request, body.check))

    @router.get("/spot-checks")
    async def list_spot_checks(
        tenant: OfTenant = None, limit: Limit = 10, offset: Offset = 0
    ) -> Response:
        return json_response(await spot_checks.queue(tenant, limit, offset))

    @router.post("/spot-checks/{id}")
    async def judge_hit(id: str, http: Http) -> Response:
        body = await read_body(http, VerdictBody)
        agreed = None if body.correct and body.incomplete else body.correct
        await spot_checks.judge(parse_id(id), agreed)
        return json_response({"recorded": True})
