"""The ASGI application."""

from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.types import ASGIApp

from cag_serve.api import bodies, metrics
from cag_serve.api.embeddings import Embeddings
from cag_serve.api.errors import ApiError, error_response
from cag_serve.api.formats import wire
from cag_serve.api.formats.messages import CountBody, MessagesBody
from cag_serve.api.formats.responses import ResponsesBody
from cag_serve.api.gate import Gate
from cag_serve.api.intake import Intake
from cag_serve.api.pages import PAGES
from cag_serve.api.payloads import json_response
from cag_serve.api.public import PublicOrigins
from cag_serve.api.routes import anthropic, documents, entries, keys, openai, oversight, requests
from cag_serve.api.traces import traced
from cag_serve.core.errors import BadRequest, Failure
from cag_serve.service import Service

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
BODIES: dict[str, type[BaseModel]] = {
    "/v1/chat/completions": wire.ChatBody,
    "/v1/completions": wire.CompletionBody,
    "/v1/responses": ResponsesBody,
    "/v1/embeddings": wire.EmbeddingBody,
    "/v1/messages": MessagesBody,
    "/v1/messages/count_tokens": CountBody,
    "/cag/documents/{id}": bodies.DocumentBody,
    "/cag/invalidate": bodies.InvalidateBody,
    "/cag/search": bodies.SearchBody,
    "/cag/questions": bodies.QuestionsBody,
    "/cag/feedback": bodies.FeedbackBody,
    "/cag/keys": bodies.KeyBody,
    "/cag/entries": bodies.CuratedBody,
    "/cag/entries/{id}": bodies.CorrectionBody,
    "/cag/entries/{id}/preview": bodies.PreviewBody,
    "/cag/erase": bodies.EraseBody,
    "/cag/explain": bodies.ExplainBody,
    "/cag/spot-checks/{id}": bodies.VerdictBody,
}


def create_app(service: Service) -> ASGIApp:
    settings = service.settings
    intake = Intake(service)
    embeddings = Embeddings(service.embedder, settings.cache.embedder, service.workers.for_misses)
    asking = APIRouter()
    openai.add_routes(asking, intake, service.router, embeddings)
    anthropic.add_routes(asking, intake, service.router, settings.model.takes_messages)
    operating = APIRouter(prefix="/cag")
    documents.add_routes(operating, service)
    entries.add_routes(operating, service, intake)
    requests.add_routes(operating, service, intake)
    oversight.add_routes(operating, service)
    keys.add_routes(operating, service)

    app = FastAPI(title="cag_serve", docs_url=None, redoc_url=None)
    app.include_router(asking)
    app.include_router(operating)
    for path, page in PAGES.items():
        app.add_route(path, page, ["GET"])  # type: ignore[arg-type]
    if intake.forwarding:  # last, since it takes whatever is left
        forward = intake.forwarding.forward
        app.add_api_route("/v1/{route:path}", forward, methods=METHODS, include_in_schema=False)

    @app.get("/health")
    async def health() -> Response:
        return json_response(service.operator.health.report())

    @app.get("/metrics")
    async def prometheus() -> Response:
        text = await metrics.exposition(service.operator.statistics)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    for kind in (Failure, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_response)
    app.openapi = lambda: _specification(app)  # type: ignore[method-assign]
    routes: list[Any] = asking.routes
    direct = {route.path: route.endpoint for route in routes if "POST" in route.methods}
    gate = Gate(app, service, direct)
    service.operator.load.limits |= {"requests": gate.places, "embeddings": embeddings.places}
    return traced(PublicOrigins(gate, service.keys), direct.keys())


async def _as_response(http: Http, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        param = str(problem["loc"][-1])
        error = BadRequest(f"{param}: {problem['msg']}", param=param)
    elif isinstance(error, HTTPException):
        message = f"{error.detail}: {http.method} {http.url.path}"
        response = error_response(ApiError(error.status_code, message), http.url.path)
        response.headers.update(error.headers or {})
        return response
    return error_response(error, http.url.path)


def _specification(app: FastAPI) -> dict[str, Any]:
    """FastAPI's, with the bodies that the routes parse themselves."""
    specification = get_openapi(title=app.title, version="1", routes=app.routes)
    models = [(model, "validation") for model in BODIES.values()]
    references, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    specification.setdefault("components", {}).setdefault("schemas", {}).update(schemas["$defs"])
    for path, methods in specification["paths"].items():
        schema = references[BODIES[path], "validation"] if path in BODIES else {}
        for method in methods.keys() & {"post", "put"}:
            methods[method]["requestBody"] = {
                "required": True,
                "content": {"application/json": {"schema": schema}},
            }
    return specification
