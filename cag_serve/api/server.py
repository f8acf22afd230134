"""The ASGI application."""

from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import Request as Http
from starlette.responses import Response
from starlette.types import ASGIApp

from cag_serve.api import admin, anthropic, bodies, changes, documents, metrics, openai, search
from cag_serve.api.embeddings import Embeddings
from cag_serve.api.entries import edit_routes, entry_routes
from cag_serve.api.errors import ApiError, as_api_error
from cag_serve.api.forwarding import Forwarding
from cag_serve.api.gate import Gate
from cag_serve.api.keys import key_routes
from cag_serve.api.overview import overview_routes
from cag_serve.api.pages import page_routes
from cag_serve.api.public import PublicOrigins
from cag_serve.api.render import error_response, json_response
from cag_serve.api.requests import request_routes
from cag_serve.api.traces import traced
from cag_serve.core.errors import Failure
from cag_serve.engines.base import Forwarder
from cag_serve.service import Service


def create_app(service: Service) -> ASGIApp:
    app = FastAPI(title="cag_serve", docs_url=None, redoc_url=None)
    for_misses = service.workers.for_misses
    for_changes = service.workers.for_changes
    embeddings = Embeddings(service.embedder, service.settings.cache.embedder, for_misses)
    engine = service.engine
    forwarding = (
        Forwarding(engine, service.settings.model, service.counters)
        if isinstance(engine, Forwarder)
        else None
    )
    routes = openai.OpenAiRoutes(
        service.settings, service.router, engine.name, embeddings, forwarding
    )
    messages = anthropic.AnthropicRoutes(routes, service.router)
    for router in (
        routes.router,
        messages.router,
        documents.document_routes(service.library, service.table, service.engine, for_changes),
        changes.change_routes(service.knowledge, for_changes, service.library.sources.feed),
        search.search_routes(service.agent),
        entry_routes(
            service.operator.browser,
            service.operator.corrections,
            service.finder,
            service.knowledge,
            routes,
        ),
        edit_routes(service.operator.corrections, service.operator.undoing),
        request_routes(
            service.operator.requests,
            service.operator.explanations,
            service.operator.spot_checks,
            routes,
        ),
        admin.oversight_routes(
            service.operator.comments,
            service.review,
            service.operator.erasure,
            service.operator.requests,
            service.operator.statistics,
        ),
        overview_routes(service.operator.overview, service.operator.fixes),
        key_routes(service.settings, service.keys, service.spending),
        page_routes(),
    ):
        app.include_router(router)
    if forwarding:  # last, since it takes whatever is left
        app.include_router(forwarding.router)

    @app.get("/health")
    async def health() -> Response:
        return json_response(service.operator.health.report())

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(
            await metrics.exposition(
                service.operator.statistics, service.table, service.operator.load
            ),
            media_type=CONTENT_TYPE_PLAIN_0_0_4,
        )

    for kind in (ApiError, Failure, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _as_response)
    app.openapi = lambda: _specification(app)  # type: ignore[method-assign]
    handlers: dict[str, Any] = routes.handlers | messages.handlers
    gate = Gate(app, service, handlers)
    service.operator.load.limits |= {"requests": gate.places, "embeddings": embeddings.places}
    return traced(PublicOrigins(gate, service.keys), handlers.keys())


async def _as_response(http: Http, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        error = ApiError(
            400, f"{problem['loc'][-1]}: {problem['msg']}", param=str(problem["loc"][-1])
        )
    elif isinstance(error, HTTPException):
        message = f"{error.detail}: {http.method} {http.url.path}"
        response = error_response(ApiError(error.status_code, message), http.url.path)
        response.headers.update(error.headers or {})
        return response
    return error_response(as_api_error(error), http.url.path)


def _specification(app: FastAPI) -> dict[str, Any]:
    """FastAPI's, with the bodies that the routes parse themselves."""
    specification = get_openapi(title=app.title, version="1", routes=app.routes)
    by_path = openai.BODIES | anthropic.BODIES | bodies.BODIES
    models = [(model, "validation") for model in by_path.values()]
    references, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    specification.setdefault("components", {}).setdefault("schemas", {}).update(schemas["$defs"])
    for path, methods in specification["paths"].items():
        schema = references[by_path[path], "validation"] if path in by_path else {}
        for method in methods.keys() & {"post", "put"}:
            methods[method]["requestBody"] = {
                "required": True,
                "content": {"application/json": {"schema": schema}},
            }
    return specification
