import gc
import os
import shutil
from functools import lru_cache

import pytest
from hypothesis import HealthCheck, settings

from cag_serve.encoders.onnx import OnnxEncoder
from cag_serve.store.database import connect
from tests.harness import Server, Upstream, patient
from tests.minio import point_boto_at, running_minio
from tests.postgres import running_postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOWEST = ("test_app.py", "dashboard", "test_service.py")  # first, so that workers end together


def pytest_configure():
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads would spin against the other workers


def pytest_collection_finish():
    """A collection that scans every library's objects stops a test's server for seconds."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """A file runs on one worker. So do all the dashboard's, whose cluster is slow to start."""

    def group_of(item):
        return "dashboard" if item.path.parent.name == "dashboard" else item.path.name

    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=lambda item: group_of(item) not in SLOWEST)


@pytest.fixture(scope="session", autouse=True)
def each_text_is_encoded_once():
    """The models are real, but hundreds of servers give them the same texts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxEncoder, "_run", lru_cache(20_000)(OnnxEncoder._run))
        yield


@pytest.fixture(scope="session")
def shared_postgres():
    with running_postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def shared_minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def minio(shared_minio, monkeypatch):
    """Makes a MinIO the place of every s3:// address."""
    point_boto_at(shared_minio, monkeypatch)
    return shared_minio


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Copying it is faster than migrating a new one for each server."""
    file = tmp_path_factory.mktemp("empty") / "cag.db"
    connect(f"sqlite:///{file}").dispose()
    return file


@pytest.fixture
def serve(upstream, tmp_path, empty_database):
    """Starts the product in this process, in front of the scripted upstream."""
    started = []

    def start(**args):
        data = tmp_path / "data"
        if args.keys().isdisjoint({"data_dir", "database_url"}) and not data.exists():
            data.mkdir()
            shutil.copy(empty_database, data)
        started.append(Server({"data_dir": data} | patient(upstream, **args)).start())
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def checked(serve, upstream):
    """Starts a server with a cheap checker that says what `upstream.check` says: yes, at first."""
    upstream.check = lambda case: "Y" * len(case["answers"])
    checker = {"qualify": False, "prices": {"input": 0.001, "output": 0.001}}

    def start(**args):
        args["checker"] = checker | args.get("checker", {})
        return serve(**args | {"cache": {"audit_rate": 0} | args.get("cache", {})})

    return start


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "billing").mkdir(parents=True)
    (folder / "billing" / "refunds.md").write_text(
        "# Refunds\n\nA refund reaches your account within 14 days of the return."
    )
    (folder / "shipping.md").write_text(
        "# Shipping\n\nParcels are shipped by rail and take 5 days."
    )
    return folder


@pytest.fixture
def rag(serve, docs, upstream):
    """A server over `docs`, whose model quotes the first passage that it is given."""
    upstream.answer = upstream.quote
    return lambda **args: serve(
        **args | {"knowledge": {"sources": [docs]} | args.get("knowledge", {})}
    )
