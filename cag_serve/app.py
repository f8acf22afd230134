"""The Ray Serve application. Ray is imported here and nowhere else."""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import serve
from threadpoolctl import threadpool_limits

from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.core.heap import return_freed_memory
from cag_serve.core.progress import show_progress
from cag_serve.core.shares import OVERDRAFT
from cag_serve.settings import Settings, read_config
from cag_serve.settings.access import Autoscaling, require_keys_beyond_loopback

log = logging.getLogger(__name__)

# Seconds.
THREAD_SWITCH = 0.001  # a hit waits this long, at most, for another thread's Python
RETURN_MEMORY_EVERY = 10
CHECK_HEALTH_EVERY = 2  # Ray replaces a replica that fails three checks in a row
POLL = 0.2
CLOSING = 10  # after limits.shutdown, for the last writes

CPUS_A_REPLICA = 0.5
OBJECT_STORE_BYTES = 100 * 1024 * 1024  # nothing large is kept there


@serve.deployment(name="cag")
@serve.ingress()
class Replica:
    """One process that serves: a Service behind the API."""

    async def __init__(self, settings: Settings) -> None:  # type: ignore[misc]
        from cag_serve.service import Service

        show_progress()
        service = Service(settings)
        threadpool_limits(1, "blas")  # its matrices are tiny, and spinning threads delay hits
        self.service = await service.start()
        sys.setswitchinterval(THREAD_SWITCH)
        gc.freeze()
        self.service.tasks.every(RETURN_MEMORY_EVERY, _return_freed_memory)
        log.info(
            "Ready: %d documents, %d entries",
            len(self.service.knowledge.corpus.documents),
            len(self.service.table.entries),
        )

    def __serve_build_asgi_app__(self) -> Any:
        from cag_serve.api.server import create_app

        return create_app(self.service)

    async def check_health(self) -> None:
        self.service.operator.health.require_life()

    async def drain(self) -> None:
        await self.service.draining.run()

    async def __del__(self) -> None:
        if not hasattr(self, "service"):
            return
        try:
            await asyncio.wait_for(self.service.close(), CLOSING)
        except TimeoutError:
            log.error("The database did not take the last writes in %d s; they are lost", CLOSING)


async def _return_freed_memory() -> None:
    await asyncio.to_thread(return_freed_memory)


def build(args: dict[str, Any]) -> serve.Application:
    settings = Settings.from_args(args)
    require_keys_beyond_loopback(_listening_host(), settings.auth)
    return Replica.options(  # type: ignore[attr-defined]
        **_scaling(settings.replicas),
        ray_actor_options={
            "num_cpus": CPUS_A_REPLICA,
            "num_gpus": _gpus_a_replica(settings),
            "runtime_env": {"env_vars": _replica_environment()},
        },
        # Past this Ray would queue what the gate refuses, and every tenant behind it.
        max_ongoing_requests=(OVERDRAFT + 1) * settings.limits.requests,
        max_constructor_retry_count=1,
        health_check_period_s=CHECK_HEALTH_EVERY,
        graceful_shutdown_wait_loop_s=POLL,
        graceful_shutdown_timeout_s=settings.limits.shutdown + CLOSING,
        logging_config={"enable_access_log": False},
    ).bind(settings)


def _scaling(replicas: int | Autoscaling) -> dict[str, Any]:
    if not isinstance(replicas, Autoscaling):
        return {"num_replicas": replicas}
    autoscaling = {
        "min_replicas": replicas.min,
        "max_replicas": replicas.max,
        "target_ongoing_requests": replicas.target_requests,
    }
    return {"autoscaling_config": autoscaling}


def _gpus_a_replica(settings: Settings) -> float:
    from cag_serve.encoders.loading import has_cuda
    from cag_serve.engines.hardware import gpus_a_replica

    cards = int(ray.cluster_resources().get("GPU", 0))
    is_a_cluster = len(ray.nodes()) > 1  # and this node may be one without a card
    if not cards or not (extras.is_installed("local") if is_a_cluster else has_cuda()):
        return 0
    return gpus_a_replica(settings, cards, may_grow=is_a_cluster)


def _replica_environment() -> dict[str, str]:
    environment = {
        "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
        "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, little room is left to put hits before the rest
        "TOKENIZERS_PARALLELISM": "false",
        "MALLOC_ARENA_MAX": "2",  # glibc would keep freed memory apart for each thread
    }
    if home := os.environ.get("CAG_REAL_HOME"):
        environment["HOME"] = home
    return environment


def _listening_host() -> str:
    from ray.serve.context import _get_global_client

    return str(_get_global_client().http_config.host)


def run(config: Path, ray_folder: Path, shutdown: float, on_ready: Callable[[], None]) -> None:
    """`serve run CONFIG` on a Ray of its own, except that a failed start raises.

    A signal leaves the requests under way `shutdown` seconds, and a second one none.
    """
    from ray.serve.scripts import run as serve_run

    real_home = os.environ["HOME"]
    os.environ["HOME"] = str(ray_folder)
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            namespace="serve",
            object_store_memory=OBJECT_STORE_BYTES,
        )
    finally:
        os.environ["HOME"] = real_home
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # in place of Ray's, which aborts
    try:
        # Started first, because at its default level Serve logs the args, keys and all.
        wanted = read_config(config)
        options = {name: wanted.get(name) for name in ("http_options", "controller_options")}
        serve.start(logging_config={"log_level": "WARNING"}, **options)
        serve_run.main([str(config), "--non-blocking"], standalone_mode=False)
        _wait_until_running()
        try:
            on_ready()
            while True:
                time.sleep(60)
        except KeyboardInterrupt:
            _drain(shutdown)
            raise
    finally:
        serve.shutdown()
        ray.shutdown()


def _drain(seconds: float) -> None:
    """Serve's own shutdown would stop HAProxy first, and with it every stream."""
    print(f"cag_serve is stopping; requests under way have {seconds:g} s to finish", flush=True)
    try:
        for name in serve.status().applications:
            replicas = serve.get_app_handle(name).broadcast("drain")
            replicas.results(timeout_s=seconds + CLOSING, return_exceptions=True)
    except Exception as error:
        log.warning("The replicas could not be asked to finish their requests: %r", error)


def _wait_until_running() -> None:
    while True:
        for application in serve.status().applications.values():
            if application.status == "RUNNING":
                return
            if application.status == "DEPLOY_FAILED":
                raise StartError(_why_it_failed(application))
        time.sleep(POLL)


def _why_it_failed(application: Any) -> str:
    """A StartError's message if the replica raised one, and otherwise Ray's whole report."""
    messages = [deployment.message for deployment in application.deployments.values()]
    report = "\n".join([application.message, *messages])
    _, named, cause = report.rpartition("StartError: ")
    return cause.splitlines()[0] if named else report
