"""The routes that feed documents and search them."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.agent.citations import place_of
from cag_serve.agent.questions import question_about
from cag_serve.api.bodies import Limit, Offset, QuestionsBody, SearchBody
from cag_serve.api.gate import Visit
from cag_serve.api.payloads import json_response, read_body
from cag_serve.api.uploads import read_upload
from cag_serve.core.errors import BadRequest, NotFound
from cag_serve.core.request import Request
from cag_serve.knowledge.documents import Access, Document
from cag_serve.knowledge.feeds.debezium import Message, is_from_debezium
from cag_serve.service import Service

Owner = Annotated[str | None, Query(alias="for", min_length=1)]  # the tenant whose page is meant
EMBEDDED_AT_ONCE = 200  # documents; more are left to the leader, lest the sender time out


def add_routes(router: APIRouter, service: Service) -> None:
    pool = service.workers.for_changes
    knowledge = service.knowledge
    editing = service.library.editing

    def document_with(id: str) -> Document:
        if (document := knowledge.corpus.documents.get(id)) is None:
            raise NotFound(f"No document has the id {id!r}.")
        return document

    def described(document: Document, tenant: str | None) -> dict[str, Any]:
        citing = service.table.of_source.get(document.id, ())
        return asdict(document) | {
            "chunks": len(knowledge.corpus.chunks_of(document.id)),
            "wordings": sum(tenant in (None, wording.entry.tenant) for wording in citing),
        }

    @router.get("/documents")
    async def list_documents(
        q: str = "", tenant: str | None = None, limit: Limit = 100, offset: Offset = 0
    ) -> Response:
        documents = await pool.run(_found, list(knowledge.corpus.documents.values()), q, tenant)
        data = [described(document, tenant) for document in documents[offset : offset + limit]]
        return json_response({"object": "list", "data": data, "total": len(documents)})

    @router.get("/documents/{id:path}")
    async def get_document(
        id: str,
        owner: Owner = None,
        tenant: str | None = None,
        text: bool = False,
        limit: Limit = 100,
        offset: Offset = 0,
    ) -> Response:
        """With its chunks, as the model is given them."""
        id = editing.id_for(id, owner) if owner else id
        document = document_with(id)
        chunks = knowledge.corpus.chunks_of(id)[offset : offset + limit]
        data = [{"label": each.label, "page": each.page, "text": each.text} for each in chunks]
        found = described(document, tenant) | {"data": data}
        if text:
            found["text"], found["text_is_whole"] = await editing.text_of(id)
        return json_response(found)

    @router.post("/questions")
    async def write_questions(http: Http) -> Response:
        body = await read_body(http, QuestionsBody)
        # An archive has no chunks of its own.
        chunks = knowledge.corpus.chunks_of(document_with(body.document).id)
        questions = [await question_about(service.engine, each) for each in chunks[: body.count]]
        return json_response({"questions": questions})

    @router.put("/documents/{id:path}")
    async def put_document(id: str, http: Http, owner: Owner = None) -> Response:
        content_type = http.headers.get("content-type")
        upload = await pool.run(read_upload, id, await http.body(), content_type, http.query_params)
        types = knowledge.settings.types
        if types and upload.fields["type"] not in (None, "", *types):
            message = f"type must be one of knowledge.types: {', '.join(types)}."
            raise BadRequest(message, param="type")
        if owner:
            id = editing.id_for(id, owner)
            if upload.fields["tenants"] is None:
                upload.fields["tenants"] = [owner]
        revision, changed = await editing.put(id, upload)
        reply = {
            "id": id,
            "chunks": sum(len(each.chunks) for each in (revision, *revision.members)),
            "changed": changed,
        }
        if revision.members or revision.skipped:
            reply |= {"members": [each.id for each in revision.members]}
            reply |= {"skipped": revision.skipped}
        return json_response(reply)

    @router.delete("/documents/{id:path}")
    async def delete_document(id: str) -> Response:
        if not await editing.delete(id):
            raise NotFound(f"No document has the id {id!r}.")
        return json_response({"id": id, "deleted": True})

    @router.post("/changes")
    async def apply_changes(http: Http) -> Response:
        """Any refusal stops the sender for good, so only a wrong set-up gets one."""
        events = await pool.run(_events, await http.body())
        if not knowledge.settings.tables:
            raise BadRequest("No table is mapped to documents: set knowledge.tables.")
        if events and not any(map(is_from_debezium, events)):
            raise BadRequest("Expected a Debezium envelope with op, before, after and source.")
        messages = [Message(f"event {number}", each) for number, each in enumerate(events, 1)]
        applied = await service.library.sources.feed.apply(messages)
        if applied.changed:
            await knowledge.embedding.run(applied.changed[:EMBEDDED_AT_ONCE])
        return json_response({"changed": applied.changed, "skipped": applied.skipped})

    @router.post("/search")
    async def search(http: Http) -> Response:
        body = await read_body(http, SearchBody)
        collections = None if body.collections is None else tuple(body.collections)
        tenant = Visit.of(http).sender.tenant
        request = Request.asking(body.query, tenant=tenant, collections=collections)
        request = Visit.of(http).confine(request)
        chunks, notes = await service.agent.given_for(request)
        described = [place_of(chunk) | {"text": chunk.text} for chunk in chunks]
        return json_response({"chunks": described, "notes": notes})


def _found(documents: list[Document], text: str, tenant: str | None) -> list[Document]:
    """Those that the tenant may read, with the text in their id or title."""
    text = text.lower()
    if tenant:
        documents = [d for d in documents if Access(tenant).allows(d.collection, d.tenants)]
    named = (d for d in documents if text in d.id.lower() or text in d.title.lower())
    return sorted(named, key=lambda document: document.id)


def _events(body: bytes) -> list[Any]:
    """Unlike the other routes' parser, this one takes lone surrogates, NaN and huge integers."""
    try:
        events = json.loads(body or b"null")
    except (ValueError, RecursionError):
        raise BadRequest("The body is not valid JSON.") from None
    return events if isinstance(events, list) else [events]
