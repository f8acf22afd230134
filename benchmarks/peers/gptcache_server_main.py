"""GPTCache's own server, on SQLite and FAISS with the same embedder, filled from stored.json."""

import json
import sys
from pathlib import Path

import uvicorn
from gptcache import cache
from gptcache.adapter.api import init_similar_cache
from gptcache.embedding import SBERT
from gptcache.manager import manager_factory
from gptcache_server.server import app

embedder, stored = SBERT("all-MiniLM-L6-v2"), json.loads(Path("stored.json").read_text())
manager = manager_factory(
    "sqlite,faiss", "gptcache", max_size=10**6, vector_params={"dimension": 384}
)
init_similar_cache(embedding=embedder, data_manager=manager)
vectors = list(embedder.model.encode(list(stored)))
cache.data_manager.import_data(list(stored), list(stored.values()), vectors, [None] * len(stored))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
