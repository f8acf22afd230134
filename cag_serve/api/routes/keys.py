"""The routes that make, list and revoke keys."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from starlette.requests import Request as Http
from starlette.responses import Response

from cag_serve.api.bodies import KeyBody, OfTenant
from cag_serve.api.payloads import json_response, read_body
from cag_serve.core.budgets import Budget
from cag_serve.core.ids import parse_id, show_id
from cag_serve.service import Service
from cag_serve.serving.keys import MadeKey, Terms

NO_ADMIN_KEY = (
    "auth.keys is empty, so a request from this machine needs no key and may do anything. "
    "Add an admin key there before you put a proxy or a tunnel in front of the server."
)


def add_routes(router: APIRouter, service: Service) -> None:
    settings = service.settings
    keys = service.keys
    auth = settings.auth
    warning = {} if auth.keys else {"warning": NO_ADMIN_KEY}

    def shown(key: MadeKey, spent: dict[str, float]) -> dict[str, Any]:
        return asdict(key.terms) | {
            "id": show_id(key.id),
            "tenant": key.tenant,
            "created": key.created,
            "ending": key.ending,
            "expired": keys.has_expired(key),
            "spent_today": key.budget and spent.get(key.budget.account, 0),
        }

    def budgets(tenants: set[str], spent: dict[str, float]) -> list[dict[str, Any]]:
        capped = []
        for tenant in sorted(tenants):
            if (per_day := auth.limits_of(tenant).spend_per_day) is not None:
                today = spent.get(Budget.of_tenant(tenant, per_day).account, 0)
                capped.append({"tenant": tenant, "spend_per_day": per_day, "spent_today": today})
        return capped

    @router.post("/keys")
    async def make_key(http: Http) -> Response:
        body = await read_body(http, KeyBody)
        per_day = body.spend_per_day
        if per_day is None and body.origins:
            per_day = auth.public.spend_per_day
        expires = body.expires.timestamp() if body.expires else None
        terms = Terms(body.name, body.collections, body.origins, expires, per_day)
        key, secret = await keys.make(body.tenant, terms)
        return json_response(shown(key, {}) | {"key": secret} | warning)

    @router.get("/keys")
    async def list_keys(tenant: OfTenant = None) -> Response:
        spent = await service.spending.spent_today()
        data = [shown(key, spent) for key in keys.all() if tenant in (None, key.tenant)]
        tenants = {tenant} if tenant else auth.tenants | keys.tenants()
        listing = {"object": "list", "data": data, "total": len(data)}
        money = {"budgets": budgets(tenants, spent), "currency": settings.dashboard.currency}
        return json_response(listing | money | warning)

    @router.delete("/keys/{id}")
    async def revoke_key(id: str) -> Response:
        await keys.revoke(parse_id(id))
        return json_response({"id": id, "deleted": True})
