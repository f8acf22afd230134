"""First checks, keys and their spending, erasures, dismissed fixes and settled reviews are kept."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("wordings", sa.Column("passed", sa.Boolean))
    op.add_column("wordings", sa.Column("evidence", sa.JSON(none_as_null=True)))
    op.add_column("documents", sa.Column("readers", sa.JSON(none_as_null=True)))
    op.create_table(
        "keys",
        sa.Column("id", Id, primary_key=True, autoincrement=False),
        sa.Column("tenant", sa.Text),
        sa.Column("created", sa.Double),
        sa.Column("digest", sa.Text),
        sa.Column("ending", sa.Text),
        sa.Column("terms", sa.JSON),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("call", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("amount", sa.Double),
    )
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
