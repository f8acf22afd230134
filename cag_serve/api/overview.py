"""The routes behind the dashboard's figures."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from starlette.responses import Response

from cag_serve.api.bodies import Limit, Offset
from cag_serve.api.render import json_response
from cag_serve.operating.fixes import Fixes
from cag_serve.operating.overview import Overview
from cag_serve.settings.base import Tenant
from cag_serve.store.counters import HOURS_KEPT

Hours = Annotated[int, Query(ge=1, le=HOURS_KEPT)]
FixId = Annotated[str, Path(pattern=r"^[0-9a-f]{32}\.[\w.@-]{0,100}$")]


def overview_routes(overview: Overview, fixes: Fixes) -> APIRouter:
    router = APIRouter(prefix="/cag")

    @router.get("/tenants")
    async def list_tenants() -> Response:
        return json_response({"object": "list", "data": overview.tenants()})

    @router.get("/overview")
    async def get_overview(tenant: Tenant | None = None, hours: Hours = 24) -> Response:
        return json_response(await overview.report(tenant, hours))

    @router.get("/fixes")
    async def list_fixes(
        tenant: Tenant | None = None, limit: Limit = 50, offset: Offset = 0, dismissed: bool = False
    ) -> Response:
        return json_response(await fixes.report(tenant, limit, offset, dismissed))

    @router.put("/fixes/{id}/dismissal")
    async def dismiss_fix(id: FixId) -> Response:
        await fixes.dismiss(id)
        return json_response({"id": id, "dismissed": True})

    @router.delete("/fixes/{id}/dismissal")
    async def restore_fix(id: FixId) -> Response:
        await fixes.restore(id)
        return json_response({"id": id, "dismissed": False})

    return router
