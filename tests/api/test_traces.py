import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from cag_serve.api.traces import traced
from cag_serve.core.errors import StartError
from tests.api.hosted import Hosted
from tests.harness import InThread, until

TRACE = "0af7651916cd43dd8448eb211c80319c"
CALLER = "b7ad6b7169203331"


class Collector(InThread):
    def __init__(self):
        self.bytes = b""
        self.spans = []

    async def main(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self.handle)
        await self.listen(app)

    async def handle(self, request):
        body = await request.read()
        self.bytes += body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response()

    def request(self, cache):
        """The span of the request that was answered in this way, and its stages."""
        for span in self.spans:
            if any(each.value.string_value == cache for each in span.attributes):
                return span, [each for each in self.spans if each.parent_span_id == span.span_id]


def test_each_stage_is_a_span_in_the_callers_trace_with_no_text(checked, docs, monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.port}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        server = checked(knowledge={"sources": [docs]})
        body = {"messages": [{"role": "user", "content": "How long does a refund take?"}]}
        parent = f"00-{TRACE}-{CALLER}-01"
        server.call("POST", "/v1/chat/completions", body | {"stream": True}, traceparent=parent)
        assert server.ask("What is the time until I get a refund?").cag["checked"]
        hit, hits_stages = until(lambda: collector.request("semantic"))
        miss, stages = until(lambda: collector.request("miss"))

    assert (miss.name, miss.parent_span_id.hex()) == ("POST /v1/chat/completions", CALLER)
    assert [span.name for span in stages] == ["lookup", "retrieval", "generation"]
    assert {span.trace_id.hex() for span in (miss, *stages)} == {TRACE} != {hit.trace_id.hex()}
    assert {span.name for span in hits_stages} == {"retrieval", "check", "lookup"}
    assert b"cag_serve" in collector.bytes
    assert b"refund" not in collector.bytes and b"reference" not in collector.bytes


def test_without_an_endpoint_nothing_stands_before_the_application(monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp", None)
    application = object()
    assert traced(application, ()) is application
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    with pytest.raises(StartError, match=r"pip install '\.\[otel\]'"):
        traced(application, ())


def test_the_upstream_joins_the_trace(serve, monkeypatch):
    with Collector() as collector, Hosted() as hosted:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.port}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        server = serve(model={"base_url": f"http://127.0.0.1:{hosted.port}/v1"}, checker=False)
        server.http("POST", "/v1/moderations", {}, traceparent=f"00-{TRACE}-{CALLER}-01")
        (span,) = until(lambda: collector.spans)
    headers = hosted.seen[0].headers
    assert headers["traceparent"] == f"00-{TRACE}-{span.span_id.hex()}-01"
