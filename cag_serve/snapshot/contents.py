"""What a snapshot holds. Every table is in one of these groups, which a test holds them to."""

# Each has rules of its own: in documents.py, entries.py, orders.py and merge.py.
MERGED = ("documents", "chunks", "wordings", "answers", "invalidations", "cutoffs")
# Rows with an id, a tenant, a user and an age. The store gets those that it lacks.
COPIED = ("labels", "plans", "reviews")
CARRIED = MERGED + COPIED

LEFT_BEHIND = {
    "head": "the store's own change log",
    "changes": "the store's own change log",
    "replicas": "the servers that are running",
    "claims": "the servers that are running",
    "counters": "statistics, which a second import would double",
    "keys": "an import must not open a server, or bring a revoked key back",
    "spending": "statistics, which a second import would double",
    "hits": "a log of traffic",
    "requests": "a log of traffic",
    "erasures": "what they erased is not in it; an import obeys those of the store",
    "dismissals": "they answer fixes that are proposed from the statistics",
    "edits": "an edit is undone only in the store where it was made",
    "replaced": "an edit is undone only in the store where it was made",
    "archived": "its objects belong to one store, which deletes them",
}
