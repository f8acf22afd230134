"""Erasures and dismissed fixes are kept, review items name their edit, and requests their scope."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("reviews", sa.Column("edit", sa.BigInteger))
    op.add_column("requests", sa.Column("scope", sa.Text))
    op.create_table("dismissals", sa.Column("id", sa.Text, primary_key=True), *_origin())
    op.create_table(
        "erasures",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        *_origin(),
        sa.Column("rows", sa.JSON),
        sa.Column("done", sa.Boolean),
    )


def _origin() -> list[sa.Column[Any]]:
    return [
        sa.Column("tenant", sa.Text, index=True),
        sa.Column("user", sa.Text),
        sa.Column("created", sa.Double, index=True),
    ]
