"""The route that shows what the model would be given."""

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.agent.agent import Agent
from cag_serve.agent.citations import place_of
from cag_serve.api.bodies import SearchBody, read_body
from cag_serve.api.render import json_response
from cag_serve.core.request import Request


def search_routes(agent: Agent) -> APIRouter:
    router = APIRouter(prefix="/cag")

    @router.post("/search")
    async def search(http: Http) -> Response:
        body = await read_body(http, SearchBody)
        collections = None if body.collections is None else tuple(body.collections)
        tenant = http.scope["caller"].tenant
        request = Request.asking(body.query, tenant=tenant, collections=collections)
        request = http.scope["visit"].confine(request)
        chunks, notes = await agent.given_for(request)
        described = [place_of(chunk) | {"text": chunk.text} for chunk in chunks]
        return json_response({"chunks": described, "notes": notes})

    return router
