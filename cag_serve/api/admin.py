"""Feedback, review, erasure and statistics."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.bodies import EraseBody, FeedbackBody, Limit, Offset, OfTenant, read_body
from cag_serve.api.render import json_response
from cag_serve.core.ids import parse_id, serial_of
from cag_serve.entries.review import ReviewQueue
from cag_serve.operating.comments import Comments, Thumb
from cag_serve.operating.erasure.erasure import Erasure
from cag_serve.operating.requests import RecentRequests
from cag_serve.operating.statistics import Statistics


def oversight_routes(
    comments: Comments,
    review: ReviewQueue,
    erasure: Erasure,
    requests: RecentRequests,
    statistics: Statistics,
) -> APIRouter:
    router = APIRouter(prefix="/cag")

    @router.post("/feedback")
    async def give_feedback(http: Http) -> Response:
        body = await read_body(http, FeedbackBody)
        caller = http.scope["caller"]
        tenant = None if caller.admin else caller.tenant
        comment = (body.comment or "").strip()
        await comments.record(
            Thumb(body.completion_id, body.correct, comment, tenant, caller.is_public)
        )
        return json_response({"recorded": True})

    @router.post("/erase")
    async def erase(http: Http) -> Response:
        body = await read_body(http, EraseBody)
        await requests.save_waiting()
        return json_response(await erasure.erase(body.tenant, body.user))

    @router.delete("/requests/{id}")
    async def erase_request(id: str) -> Response:
        request = await requests.row(serial_of(id) or parse_id(id))
        return json_response({"id": id} | await erasure.erase_request(request))

    @router.get("/stats")
    async def stats() -> Response:
        return json_response(await statistics.report())

    @router.get("/review")
    async def review_queue(
        tenant: OfTenant = None, limit: Limit = 50, offset: Offset = 0
    ) -> Response:
        return json_response(await review.items(tenant, limit, offset))

    @router.delete("/review/{id}")
    async def dismiss(id: str) -> Response:
        await review.dismiss(parse_id(id))
        return json_response({"id": id, "deleted": True})

    return router
