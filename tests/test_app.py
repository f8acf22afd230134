"""The server as users start it: Ray Serve behind HAProxy."""

import ipaddress
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import openai
import psutil
import pytest
import yaml

from cag_serve.commands.run import free_port, local_ray_environment
from tests.harness import ROOT, Calls, RayServer, last_message, patient, until
from tests.postgres import running_postgres

QUESTION = "How long does a refund take?"
REWORDING = "How long will a refund take?"


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == "zombie"
    return True


def test_serve_run_with_the_shipped_config(upstream, docs):
    config = yaml.safe_load((ROOT / "configs" / "cag.yaml").read_text())
    server = Calls()
    server.port = free_port()
    config["http_options"]["port"] = server.port
    config["applications"][0]["args"]["model"] = patient(upstream)["model"]
    (docs.parent / "cag.yaml").write_text(yaml.safe_dump(config))
    upstream.answer = upstream.quote

    def healthy():
        with suppress(OSError):
            return server.http("GET", "/health")[0] == 200

    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        alone = {"HOME": home, "RAY_ADDRESS": "local"}  # or it joins the last `ray start`
        environment = os.environ | local_ray_environment(Path(home)) | alone
        command = [Path(sys.executable).with_name("serve"), "run", "cag.yaml"]
        process = subprocess.Popen(
            command, cwd=docs.parent, env=environment, start_new_session=True
        )
        try:
            until(healthy, 240)
            asked = [
                server.ask(q, stream=stream)
                for q, stream in ((QUESTION, True), (QUESTION, False), (REWORDING, True))
            ]
            assert [a.cache for a in asked] == ["miss", "exact", "semantic"]
            assert all("14 days" in a.text and a.sources[0] == "billing/refunds.md" for a in asked)

            # A client that leaves a stream stops its generation.
            upstream.answer = lambda body: "word " * 2000
            upstream.pause = 0.05
            messages = [{"role": "user", "content": "How are parcels shipped?"}]
            server.client.chat.completions.create(
                model="cag", messages=messages, stream=True
            ).close()
            until(lambda: upstream.disconnects == 1)
        finally:
            family = psutil.Process(process.pid).children(recursive=True)
            for member in [process, *family]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def test_a_failed_start_exits_with_its_cause(upstream, tmp_path):
    server = RayServer(patient(upstream, agent={"tools": ["teleport"]}), tmp_path)
    assert server.process.wait(240) == 1
    assert "error: agent.tools: no Tool named 'teleport'" in server.log.read_text()


def refuses_work_without_a_token(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5)
    except urllib.error.HTTPError as error:
        return error.code in (401, 403)
    except Exception:
        with (
            grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
            pytest.raises(grpc.RpcError) as raised,
        ):
            channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=5)
        return raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
    return False


def test_a_server_is_closed_to_other_hosts_and_loses_nothing_however_it_ends(
    upstream, serve, tmp_path
):
    """These share their servers, since Ray is slow to start."""
    upstream.answer = upstream.quote
    args = patient(upstream, auth={"keys": [{"key": "sk-hidden", "admin": True}]})
    with RayServer(args, tmp_path) as server:
        server.key = "sk-hidden"
        assert_no_port_is_open_to_other_hosts(server)
        assert_the_proxy_has_its_share_of_a_busy_machine(server)
        assert_a_killed_replica_loses_nothing(server)
        time.sleep(1)
        family = server.processes()
        os.killpg(server.process.pid, signal.SIGKILL)
        until(lambda: all(map(has_ended, family)))
    assert "sk-hidden" not in server.log.read_text()

    with RayServer(args, tmp_path, port=server.port) as server:
        server.key = "sk-hidden"
        assert server.ask(QUESTION).cache == "exact"
        assert_sigterm_lets_a_stream_finish(server, upstream, "How are parcels shipped?")
    assert "sk-hidden" not in server.log.read_text()
    assert (
        serve(auth=args["auth"]).ask("How are parcels shipped?", key="sk-hidden").cache == "exact"
    )


def assert_no_port_is_open_to_other_hosts(server):
    ours = {process.pid for process in server.processes()}
    sockets = psutil.net_connections("tcp")
    listening = {c.laddr for c in sockets if c.status == "LISTEN" and c.pid in ours}
    exposed = [
        port
        for ip, port in listening
        if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback
    ]
    assert len(listening) > 5 and all(map(refuses_work_without_a_token, exposed))


def assert_the_proxy_has_its_share_of_a_busy_machine(server):
    assert {proxy.nice() for proxy in server.named("Proxy")} == {psutil.Process().nice()}


def assert_a_killed_replica_loses_nothing(server):
    server.call("PUT", "/cag/documents/tea", {"text": "Tea costs 3 euros."})
    server.call("PUT", "/cag/documents/refunds", {"text": "A refund takes 14 days."})
    server.ask(QUESTION)
    server.ask("What does tea cost?")
    time.sleep(1)
    server.call("PUT", "/cag/documents/refunds", {"text": "A refund takes 30 days."})
    server.replicas()[0].send_signal(signal.SIGKILL)
    time.sleep(1)
    until(lambda: server.http("GET", "/health")[0] == 200, 120)
    assert server.ask("What does tea cost?").cache == "exact"
    assert "30 days" in server.ask(QUESTION).text


def assert_sigterm_lets_a_stream_finish(server, upstream, question):
    upstream.answer = lambda body: "They go by rail."
    upstream.calls.clear()
    with ThreadPoolExecutor() as pool:
        upstream.open.clear()
        try:
            streamed = pool.submit(server.ask, question, stream=True)
            until(lambda: any(question in last_message(call) for call in upstream.calls))
            server.process.terminate()
            until(lambda: server.http("GET", "/health")[0] == 503)
            assert server.http("GET", "/v1/models")[1]["error"]["code"] == "stopping"
        finally:
            upstream.open.set()
        assert streamed.result().text == "They go by rail."
    assert server.process.wait(60) == 0


def test_a_server_keeps_off_the_ports_that_every_other_ray_takes(tmp_path):
    environment = local_ray_environment(tmp_path)
    ports = [int(value) for name, value in environment.items() if name.endswith("_PORT")]
    assert len(ports) == 5
    assert all(20000 <= port < 30000 for port in ports)  # between its workers' and its replicas'


@pytest.fixture
def postgres():
    with running_postgres() as database:
        yield database


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_replicas_share_entries_changes_and_background_work(rag, upstream, request, kind):
    shared = {"database_url": request.getfixturevalue("postgres").url} if kind == "postgres" else {}
    one = rag(**shared)
    two = rag(**shared)
    one.ask(QUESTION)
    one.ask("What about a NUL \0 here?")
    time.sleep(1)
    hit = two.ask(REWORDING)
    assert hit.cache == "semantic"
    one.call("POST", "/cag/feedback", {"completion_id": hit.id, "correct": False})
    assert two.ask(REWORDING, control="no-store").cache == "bypass"
    calls = len(upstream.calls)
    two.call("PUT", "/cag/documents/billing/refunds.md", {"text": "A refund takes 30 days."})
    until(lambda: len(upstream.calls) >= calls + 2)  # both answers were given that page
    time.sleep(2)
    refreshed = [str(call["messages"]) for call in upstream.calls[calls:]]
    assert len(refreshed) == len(set(refreshed)) == 2  # each once, not once a replica
    assert {(a.cache, a.text) for a in (one.ask(QUESTION), two.ask(QUESTION))} == {
        ("exact", "A refund takes 30 days.")
    }
    one.call("POST", "/cag/invalidate", {"all": True})
    assert two.ask(QUESTION).cache == "miss"
    until(lambda: one.call("GET", "/cag/stats")["requests"] == 7)


def test_the_server_heals_after_a_failover_and_grows_under_load(upstream, postgres, docs, tmp_path):
    upstream.answer = upstream.quote
    args = patient(
        upstream,
        database_url=postgres.url,
        knowledge={"sources": [str(docs)]},
        replicas={"min": 1, "max": 2, "target_requests": 2},
    )
    with RayServer(args, tmp_path) as server:
        assert_it_heals_after_a_failover_that_loses_changes(server, postgres, docs)
        assert_load_adds_a_replica(server, upstream)


def assert_it_heals_after_a_failover_that_loses_changes(server, postgres, docs):
    def answer():
        with suppress(openai.APIError):
            return server.ask(QUESTION).text

    def edit(days):
        (docs / "billing" / "refunds.md").write_text(f"# Refunds\n\nA refund takes {days} days.")
        return f"A refund takes {days} days."

    assert "14 days" in answer()
    postgres.back_up()
    lost_edit = edit(30)
    until(lambda: answer() == lost_edit)
    postgres.fail_over()
    until(lambda: "must start again" in server.log.read_text())
    next_edit = edit(60)
    assert until(answer, 120) == next_edit
    assert server.ask(QUESTION).cache == "exact"
    later_edit = edit(90)
    until(lambda: answer() == later_edit)
    assert server.http("GET", "/health")[0] == 200


def assert_load_adds_a_replica(server, upstream):
    upstream.answer = upstream.distinct
    questions = [f"What is item {number}?" for number in range(8)]
    until(lambda: len(server.replicas()) == 1)
    starts = server.log.read_text().count("Ready:")
    with ThreadPoolExecutor(8) as pool:
        upstream.open.clear()
        waiting = pool.map(server.ask, questions)
        try:
            until(lambda: server.log.read_text().count("Ready:") > starts, 120)
        finally:
            upstream.open.set()
        texts = [asked.text for asked in waiting]
        time.sleep(2)
        again = list(pool.map(server.ask, questions))
    assert len(server.replicas()) == 2
    assert [(a.cache, a.text) for a in again] == [("exact", text) for text in texts]
