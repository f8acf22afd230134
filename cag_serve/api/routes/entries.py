"""The routes with which an operator looks at entries, changes them, and takes a change back."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.bodies import (
    CorrectionBody,
    CuratedBody,
    InvalidateBody,
    Limit,
    Offset,
    OfTenant,
    PreviewBody,
)
from cag_serve.api.intake import Intake
from cag_serve.api.payloads import json_response, read_body
from cag_serve.core.ids import parse_id, show_id
from cag_serve.knowledge.invalidation import Invalidation
from cag_serve.operating.editing.corrections import Edited
from cag_serve.service import Service


def add_routes(router: APIRouter, service: Service, intake: Intake) -> None:
    browser = service.operator.browser
    corrections = service.operator.corrections
    undoing = service.operator.undoing

    async def described(edited: Edited) -> Response:
        entry = await browser.describe(edited.entry)
        more = {"edit_id": show_id(edited.edit_id), "cleared": edited.cleared}
        return json_response(entry | more)

    @router.get("/entries")
    async def list_entries(
        q: str = "",
        tenant: OfTenant = None,
        unanswered: bool = False,
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Response:
        return json_response(await browser.entries(q, tenant, unanswered, limit, offset))

    @router.post("/entries")
    async def add_pinned_entry(http: Http) -> Response:
        body = await read_body(http, CuratedBody)
        _, request = intake.chat_request(body.request, http, body.tenant)
        lookup = service.finder.begin(request)
        if body.preview:
            return json_response(await corrections.preview_pin(lookup, body.width))
        return await described(await corrections.pin(lookup, body.answer, body.width))

    @router.get("/entries/{id}")
    async def get_entry(id: str) -> Response:
        return json_response(await browser.describe(await corrections.entry(parse_id(id))))

    @router.get("/entries/{id}/wordings")
    async def list_wordings(id: str, limit: Limit = 50, offset: Offset = 0) -> Response:
        entry = await corrections.entry(parse_id(id))
        return json_response(browser.wordings(entry, limit, offset))

    @router.get("/entries/{id}/served")
    async def list_questions_served(id: str, limit: Limit = 50, offset: Offset = 0) -> Response:
        entry = await corrections.entry(parse_id(id))
        return json_response(await browser.served(entry, limit, offset))

    @router.put("/entries/{id}")
    async def correct_entry(id: str, http: Http) -> Response:
        body = await read_body(http, CorrectionBody)
        how = body.answer, body.all_wordings, body.width
        return await described(await corrections.correct(parse_id(id), *how))

    @router.delete("/entries/{id}")
    async def drop_entry(id: str) -> Response:
        dropped = await corrections.drop(parse_id(id))
        return json_response({"id": id, "deleted": True, "edit_id": show_id(dropped.edit_id)})

    @router.post("/invalidate")
    async def invalidate(http: Http) -> Response:
        given = (await read_body(http, InvalidateBody)).model_dump(exclude_defaults=True)
        [(kind, value)] = given.items()
        if kind == "entry_id":
            value = show_id((await corrections.entry(parse_id(value))).id)
        order = Invalidation(kind, "" if kind == "all" else value)  # type: ignore[arg-type]
        await service.knowledge.invalidations.issue(order)
        return json_response({"invalidated": given})

    @router.post("/entries/{id}/preview")
    async def preview_edit(id: str, http: Http) -> Response:
        body = await read_body(http, PreviewBody)
        if body.answer is None:
            return json_response(await corrections.preview_drop(parse_id(id)))
        how = body.all_wordings, body.width
        return json_response(await corrections.preview_correction(parse_id(id), *how))

    @router.get("/edits")
    async def list_edits(
        tenant: OfTenant = None, limit: Limit = 50, offset: Offset = 0
    ) -> Response:
        return json_response(await undoing.listed(tenant, limit, offset))

    @router.delete("/edits/{id}")
    async def undo_edit(id: str) -> Response:
        return json_response(await undoing.undo(parse_id(id)))
