"""Where a new pin belongs: with its request's system prompt and history, unless it is widened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from cag_serve.cache import pins
from cag_serve.cache.outline import differences, names_in, only, outline_of
from cag_serve.cache.scope import Place, Scopes
from cag_serve.core.errors import BadRequest
from cag_serve.entries.entry import Entry, is_personal, plain_scope
from cag_serve.entries.table import EntryTable
from cag_serve.operating.requests import RecentRequests

REQUESTS_TRIED = 5
Width = Literal["narrow", "as asked", "wide"]

# What a request must share with a pin that holds for a tenant, a prompt or a conversation.
_OF_TENANT = (*pins.FENCES, *pins.PARTICULARS)
_OF_PROMPT = (*_OF_TENANT, "system prompt")
_OF_CONVERSATION = (*_OF_PROMPT, *pins.CONVERSATION, *pins.TOOLS)


class Home(NamedTuple):
    scope: str
    outline: str | None  # of the parts that it is held to
    held_to: tuple[str, ...] | None  # their names; None for a scope that is not one of pins
    supersedes: tuple[str, ...]  # its request's scope and its narrower ones, which would go first
    can_widen: bool

    def reached(self, entries: Iterable[Entry]) -> list[Entry]:
        """One of a tenant's entries for each scope whose requests a pin here answers."""
        by_scope: dict[str, Entry] = {}
        for entry in entries:
            known = by_scope.get(entry.scope)
            if not entry.pinned and (known is None or known.outline is None):
                by_scope[entry.scope] = entry
        return list(filter(self._reaches, by_scope.values()))

    def _reaches(self, entry: Entry) -> bool:
        if entry.scope in self.supersedes:
            return True
        if self.held_to is None or self.outline is None:
            return False
        if entry.outline is None:  # so that it is not known whose it is
            return self.scope == pins.tenant_pins(entry.tenant) and not is_personal(entry.scope)
        return set(self.held_to).isdisjoint(differences(self.outline, entry.outline))


class PinScope(NamedTuple):
    scope: str
    held_to: tuple[str, ...] | None


class Origin(NamedTuple):
    """The requests of one scope, and where a pin for one of them may stand."""

    scope: str
    outline: str | None
    choices: list[PinScope]  # the narrowest first
    usual: int = 0

    @classmethod
    def of(cls, place: Place) -> "Origin":
        return cls.of_request(place.scope, outline_of(place.parts), place.pins)

    @classmethod
    def of_request(cls, scope: str, outline: str, pin_scopes: Sequence[str]) -> "Origin":
        narrowest, *wider = pin_scopes
        choices = [PinScope(narrowest, _OF_CONVERSATION)]
        choices += [PinScope(s, _OF_PROMPT if pins.is_narrow(s) else _OF_TENANT) for s in wider]
        is_general = set(pins.CONVERSATION).isdisjoint(names_in(outline))
        return cls(scope, outline, choices, usual=1 if wider and is_general else 0)

    def home(self, width: Width) -> Home:
        widest = len(self.choices) - 1
        has_a_wide_one = self.choices[widest].held_to == _OF_TENANT
        if width == "wide" and not has_a_wide_one:
            raise BadRequest(
                "This pin cannot be widened: it answers tool results or attachments, or its"
                " request is no longer kept. Pin the question by itself instead.",
                param="wide",
            )
        place = {"narrow": 0, "as asked": self.usual, "wide": widest}[width]
        scope, held_to = self.choices[place]
        outline = only(self.outline or "", held_to) if held_to else self.outline
        supersedes = (self.scope, *(choice.scope for choice in self.choices[: place + 1]))
        return Home(scope, outline, held_to, supersedes, has_a_wide_one and place < widest)


@dataclass(eq=False)
class Homes:
    scopes: Scopes
    table: EntryTable
    requests: RecentRequests

    async def origin_of(self, tenant: str, scope: str) -> Origin:
        """A scope is only a digest, so this takes a request that was made in it."""
        of_tenant = PinScope(pins.tenant_pins(tenant), _OF_TENANT)
        if scope == of_tenant.scope:
            return Origin(scope, "", [of_tenant])
        if scope == plain_scope(tenant):
            return Origin.of_request(scope, "", pins.scopes_of(tenant, {}))
        suspended = [pin for pin in self.table.suspended if pin.entry.scope == scope]
        wordings = [w for w in self.table.in_scope(scope) + suspended if w.digest]
        outline = next((w.outline for w in wordings if w.outline is not None), None)
        names = set(names_in(outline or ""))
        if pins.is_narrow(scope):
            own = PinScope(scope, _OF_PROMPT if names <= set(_OF_PROMPT) else _OF_CONVERSATION)
            wide = [PinScope(pins.widened(scope), _OF_TENANT)]
            return Origin(
                scope, outline, [own, *(wide if names.isdisjoint(pins.PARTICULARS) else [])]
            )
        for wording in islice((w for w in wordings if not w.is_pinned), REQUESTS_TRIED):
            request = await self.table.answers.request_of(wording)
            if request and (place := self.scopes.place_of(request)).scope == scope:
                return Origin.of(place)
        if record := await self.requests.latest_in(tenant, scope):
            return Origin.of_request(scope, record.details["outline"], record.details["pins"])
        # The pin then stays in the scope itself. With no fence around that, it can be widened.
        is_unfenced = bool(names) and names.isdisjoint(_OF_TENANT)
        return Origin(
            scope, outline, [PinScope(scope, None), *([of_tenant] if is_unfenced else [])]
        )
