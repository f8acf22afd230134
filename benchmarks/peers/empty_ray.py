"""An endpoint that does nothing, behind Ray Serve's default proxy."""

import sys

import ray
from ray import serve


@serve.deployment(max_ongoing_requests=256, logging_config={"enable_access_log": False})
async def empty():
    return {}


ray.init(address="local", include_dashboard=False)
serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
serve.run(empty.bind(), blocking=True)
