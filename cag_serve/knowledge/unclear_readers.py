"""A restriction that is not understood. To ignore it would open a page to all."""

from cag_serve.text.files import Unreadable

FOREIGN_RESTRICTIONS = ("access", "private", "readers", "roles", "visibility")  # other tools' words


class UnclearReaders(Unreadable):
    """Its message keeps one opening, since archives and remote sources store only the message."""

    OPENING = "it is not clear who may read it"

    def __init__(self, why: str) -> None:
        super().__init__(f"{self.OPENING}: {why}")
