"""A store's rows as text, for the scripts in the folders beside it."""

import base64
import json
import sqlite3


def encoded(value):
    return {"base64": base64.b64encode(value).decode()} if isinstance(value, bytes) else value


def rows_of(file):
    """By table. A JSON column holds its text."""
    database = sqlite3.connect(file)
    database.row_factory = sqlite3.Row
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    return {
        table: [
            {column: encoded(value) for column, value in dict(row).items()}
            for row in database.execute(f"SELECT * FROM {table}")
        ]
        for (table,) in tables
        if table != "alembic_version"
    }


def save(path, lists):
    """One item a line."""
    parts = [
        json.dumps(key) + ": [\n" + ",\n".join(map(json.dumps, items)) + "\n]"
        for key, items in lists.items()
    ]
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n")
