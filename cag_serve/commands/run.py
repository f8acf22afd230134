"""Starts the server on a Ray that stays on this machine."""

import os
import random
import secrets
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from cag_serve.commands.client import Client
from cag_serve.commands.reaper import scratch_folder
from cag_serve.core import extras
from cag_serve.core.errors import StartError
from cag_serve.knowledge.sources import require_extras
from cag_serve.settings import Settings
from cag_serve.settings.access import require_keys_beyond_loopback
from cag_serve.training import BASE_MODELS

BEHIND_HAPROXY = {"runtime_env": {"env_vars": {"RAY_SERVE_ENABLE_HA_PROXY": "1"}}}
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
# Clear of Ray's own defaults, and of the ports that the system gives to whoever asks for any.
QUIET_PORTS = range(20000, 25000)
FOR_REPLICAS = range(25000, 29000)
REPLICA_PORTS = 1000
HEALTH_TRIES = 100
HEALTH_PAUSE = 0.1  # seconds


def config_for(
    args: dict[str, Any], host: str = DEFAULT_HOST, port: int = DEFAULT_PORT
) -> dict[str, Any]:
    return {
        "http_options": {"host": host, "port": port},
        "controller_options": BEHIND_HAPROXY,
        "logging_config": {"log_level": "WARNING", "enable_access_log": False},
        "applications": [{"name": "cag", "import_path": "cag_serve.app:build", "args": args}],
    }


def local_ray_environment(folder: Path) -> dict[str, str]:
    """For a Ray whose HOME is `folder`: no metadata probe, and a token on each port."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # its absence is what starts the probe
    haproxy = {
        "CONFIG_FILE_LOC": "haproxy.cfg",
        "SOCKET_PATH": "admin.sock",
        "METRICS_SOCKET_PATH": "metrics.sock",
        "EXPORTER_SOCKET_PATH": "exporter.sock",
        "SERVER_STATE_FILE": "server-state",
        "SERVER_STATE_BASE": "",
    }
    files = {f"RAY_SERVE_HAPROXY_{name}": str(folder / file) for name, file in haproxy.items()}
    # On Ray's fixed ports, one server's HAProxy could send requests to another's replica.
    first_port = free_port(FOR_REPLICAS)
    return files | {
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": str(first_port),
        "RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT": str(first_port + REPLICA_PORTS),
        "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT": str(free_port()),
        "CAG_REAL_HOME": str(Path.home()),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",
        "RAY_SERVE_HAPROXY_METRICS_PORT": str(free_port()),
        "RAY_SERVE_HAPROXY_STATS_PORT": str(free_port()),
        "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0",
        # At Ray's 15, a busy machine starves the proxy, and Serve kills one that is slow to start.
        "RAY_worker_niceness": "0",
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
        "RAY_DEDUP_LOGS": "0",
        "VLLM_HOST_IP": "127.0.0.1",
    }


def free_port(among: range = QUIET_PORTS) -> int:
    """One that nothing is likely to take in the seconds until it is used."""
    for port in random.SystemRandom().sample(among, len(among)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise StartError(f"no port from {among[0]} to {among[-1]} is free")


def fetch_models(settings: Settings, training: bool = False, for_documents: bool = True) -> None:
    """Downloads and converts here, where progress shows, what the replica will then find ready."""
    from cag_serve.encoders import models
    from cag_serve.encoders.loading import has_cuda
    from cag_serve.engines.downloads import download
    from cag_serve.engines.loading import engine_kind, model_name

    local = [model_name(model) for model in settings.writers if engine_kind(model) != "openai"]
    if local:
        extras.require("local", "With no --base-url (model.base_url), generating")
    if has_cuda():  # only download: this process must not take the card's memory from the replica
        for name in set(models.encoder_sources(settings, for_documents).values()):
            download(name)
    else:
        models.convert_all(settings, for_documents)
    for name in local:
        download(name, "model.name: ")
    if training:
        download(BASE_MODELS["english"])


def run(config: dict[str, Any]) -> None:
    settings = Settings.from_args(config["applications"][0].get("args") or {})
    http = config.setdefault("http_options", {})
    host = http.setdefault("host", DEFAULT_HOST)
    port = http.setdefault("port", DEFAULT_PORT)
    require_keys_beyond_loopback(host, settings.auth)
    _require_free_port(host, port)
    if missing := [path for path in settings.knowledge.paths if not path.exists()]:
        raise StartError(f"knowledge.sources: {missing[0]} does not exist")
    require_extras(settings.knowledge)
    if settings.agent.mcp:
        extras.require("mcp", "agent.mcp")
    for model in settings.writers:
        model.require_secrets()  # here, since a replica takes many seconds to find it out
    _require_fitting_cards(settings)
    fetch_models(settings, for_documents=settings.knowledge.expects_documents)

    with scratch_folder() as folder:
        os.environ.update(local_ray_environment(folder))
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        from cag_serve import app  # Ray reads its environment on import

        try:
            app.run(
                folder / "config.yaml",
                folder,
                settings.limits.shutdown,
                lambda: _announce(host, port),
            )
        except KeyboardInterrupt:
            print("cag_serve has stopped")


def _require_fitting_cards(settings: Settings) -> None:
    """Here too, so that a refusal comes before gigabytes are downloaded."""
    from cag_serve.encoders.loading import has_cuda
    from cag_serve.engines import hardware
    from cag_serve.engines.loading import require_fitting_card

    require_fitting_card(settings)
    if has_cuda():
        hardware.gpus_a_replica(settings, len(hardware.cards()))


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise StartError(f"cannot listen on {host}:{port}: {reason}") from None


def _announce(host: str, port: int) -> None:
    """HAProxy learns of the replica a moment after Serve does."""
    reachable = DEFAULT_HOST if host == "0.0.0.0" else host
    url = f"http://{reachable}:{port}"
    for _ in range(HEALTH_TRIES):
        try:
            Client(url).call("/health")
            break
        except StartError:
            time.sleep(HEALTH_PAUSE)
    places = f"  Chat       {url}/\n  Dashboard  {url}/dashboard"
    print(f"cag_serve is serving on {url}/v1\n{places}", flush=True)
