"""Keys are made while the server runs, and spending is held to budgets."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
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
