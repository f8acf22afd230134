"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "answers",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("answer", sa.JSON()),
        sa.Column("request", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "changes",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("replica", sa.BigInteger()),
        sa.Column("created", sa.Double()),
        sa.Column("topics", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "chunks",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("document", sa.Text()),
        sa.Column("heading", sa.JSON()),
        sa.Column("text", sa.JSON()),
        sa.Column("version", sa.BigInteger()),
        sa.Column("embedder", sa.Text()),
        sa.Column("vector", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_chunks_document"), "chunks", ["document"])
    op.create_table(
        "counters",
        sa.Column("hour", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Double()),
        sa.PrimaryKeyConstraint("hour", "name"),
    )
    op.create_table(
        "cutoffs",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("budget", sa.Double()),
        sa.Column("cutoff", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "documents",
        sa.Column("id", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("origin", sa.Text()),
        sa.Column("digest", sa.Text()),
        sa.Column("position", sa.JSON()),
        sa.Column("details", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "head",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("position", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "hits",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("created", sa.Double()),
        sa.Column("details", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_hits_created"), "hits", ["created"])
    op.create_index(op.f("ix_hits_tenant"), "hits", ["tenant"])
    op.create_table(
        "invalidations",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("created", sa.Double()),
        sa.Column("version", sa.BigInteger()),
        sa.Column("kind", sa.Text()),
        sa.Column("value", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "labels",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("created", sa.Double()),
        sa.Column("kind", sa.Text()),
        sa.Column("models", sa.Text()),
        sa.Column("agreed", sa.Boolean()),
        sa.Column("confidence", sa.Double()),
        sa.Column("evidence", sa.JSON()),
        sa.Column("wording", sa.BigInteger()),
        sa.Column("candidate", sa.BigInteger()),
        sa.Column("question", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_labels_created"), "labels", ["created"])
    op.create_index(op.f("ix_labels_tenant"), "labels", ["tenant"])
    op.create_table(
        "plans",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("created", sa.Double()),
        sa.Column("details", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_plans_created"), "plans", ["created"])
    op.create_index(op.f("ix_plans_tenant"), "plans", ["tenant"])
    op.create_table(
        "replicas",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("started", sa.Double()),
        sa.Column("seen", sa.Double()),
        sa.Column("position", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "reviews",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("created", sa.Double()),
        sa.Column("details", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_reviews_created"), "reviews", ["created"])
    op.create_index(op.f("ix_reviews_tenant"), "reviews", ["tenant"])
    op.create_table(
        "wordings",
        sa.Column("id", ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("created", sa.Double()),
        sa.Column("entry", sa.BigInteger()),
        sa.Column("scope", sa.Text()),
        sa.Column("question", sa.JSON()),
        sa.Column("status", sa.Text()),
        sa.Column("answered", sa.Boolean()),
        sa.Column("expires", sa.Double()),
        sa.Column("deadline", sa.Double()),
        sa.Column("used", sa.Double()),
        sa.Column("hits", sa.Integer()),
        sa.Column("cost", sa.Double()),
        sa.Column("size", sa.Integer()),
        sa.Column("maker", sa.Text()),
        sa.Column("digest", sa.BigInteger()),
        sa.Column("evidence", sa.JSON()),
        sa.Column("embedder", sa.Text()),
        sa.Column("vector", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_wordings_created"), "wordings", ["created"])
    op.create_index(op.f("ix_wordings_tenant"), "wordings", ["tenant"])
    op.execute("INSERT INTO head (id, position) VALUES (1, 0)")
