"""Review items name the edit that settled them, requests their scope, and fixes can be dismissed."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("reviews", sa.Column("edit", sa.BigInteger))
    op.add_column("requests", sa.Column("scope", sa.Text))
    op.create_table(
        "dismissals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, index=True),
        sa.Column("user", sa.Text),
        sa.Column("created", sa.Double, index=True),
    )
