"""The routes for the systems that feed documents."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.agent.questions import question_about
from cag_serve.api.bodies import Limit, Offset, QuestionsBody, read_body
from cag_serve.api.errors import ApiError
from cag_serve.api.render import json_response
from cag_serve.api.uploads import read_upload
from cag_serve.core.workers import Pool
from cag_serve.engines.base import Engine
from cag_serve.entries.table import EntryTable
from cag_serve.knowledge.assembly import Library
from cag_serve.knowledge.documents import Access, Document

Owner = Annotated[str | None, Query(alias="for", min_length=1)]  # the tenant whose page is meant


def document_routes(library: Library, table: EntryTable, engine: Engine, pool: Pool) -> APIRouter:
    router = APIRouter(prefix="/cag")
    knowledge = library.knowledge
    editing = library.editing

    def described(document: Document, tenant: str | None) -> dict[str, Any]:
        citing = table.of_source.get(document.id, ())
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
        if (document := knowledge.corpus.documents.get(id)) is None:
            raise ApiError(404, f"No document has the id {id!r}.")
        chunks = knowledge.corpus.chunks_of(id)[offset : offset + limit]
        data = [{"label": each.label, "page": each.page, "text": each.text} for each in chunks]
        found = described(document, tenant) | {"data": data}
        if text:
            found["text"], found["text_is_whole"] = await editing.text_of(id)
        return json_response(found)

    @router.post("/questions")
    async def write_questions(http: Http) -> Response:
        body = await read_body(http, QuestionsBody)
        if body.document not in knowledge.corpus.documents:
            raise ApiError(404, f"No document has the id {body.document!r}.")
        chunks = knowledge.corpus.chunks_of(body.document)  # an archive has none of its own
        return json_response(
            {"questions": [await question_about(engine, c) for c in chunks[: body.count]]}
        )

    @router.put("/documents/{id:path}")
    async def put_document(id: str, http: Http, owner: Owner = None) -> Response:
        content_type = http.headers.get("content-type")
        upload = await pool.run(read_upload, id, await http.body(), content_type, http.query_params)
        types = knowledge.settings.types
        if types and upload.fields["type"] not in (None, "", *types):
            raise ApiError(
                400, f"type must be one of knowledge.types: {', '.join(types)}.", param="type"
            )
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
            raise ApiError(404, f"No document has the id {id!r}.")
        return json_response({"id": id, "deleted": True})

    return router


def _found(documents: list[Document], text: str, tenant: str | None) -> list[Document]:
    """Those that the tenant may read, with the text in their id or title."""
    text = text.lower()
    if tenant:
        documents = [d for d in documents if Access(tenant).allows(d.collection, d.tenants)]
    named = (d for d in documents if text in d.id.lower() or text in d.title.lower())
    return sorted(named, key=lambda document: document.id)
