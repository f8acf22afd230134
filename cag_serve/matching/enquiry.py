"""A question as the checker sees it."""

from dataclasses import dataclass, field

from cag_serve.matching.absolutes import addresses_a_checker


@dataclass(frozen=True, slots=True)
class Enquiry:
    question: str
    tenant: str
    context: list[str] = field(default_factory=list)  # instructions and turns before it

    @property
    def is_suspect(self) -> bool:
        """Whether its asker may be dictating the verdict. A system prompt is the operator's own."""
        said = (text.removeprefix("user: ") for text in self.context if text.startswith("user: "))
        return any(map(addresses_a_checker, [self.question, *said]))
