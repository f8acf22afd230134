"""A wording knows whether the checker has passed its answer, and a linked one its own evidence."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("wordings", sa.Column("passed", sa.Boolean))
    op.add_column("wordings", sa.Column("evidence", sa.JSON(none_as_null=True)))
