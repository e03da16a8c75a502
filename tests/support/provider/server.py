"""Serves scripted replies over HTTP, and bills each one."""

import json
import re
import struct
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from threading import Lock, Thread
from urllib.parse import unquote
from zlib import crc32

from tests.support.provider.apis import APIS
from tests.support.provider.rules import fault
from tests.support.provider.script import Reply, Request

PATHS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
PATHS_WITH_MODEL = {
    "gemini": re.compile(
        r"/v1(beta)?/models/(?P<model>.+):(generateContent|(?P<stream>stream)GenerateContent)"
    ),
    "bedrock": re.compile(r"/model/(?P<model>.+)/converse(?P<stream>-stream)?"),
}


class Provider(ThreadingHTTPServer):
    """Answers each `Request` with `play(request)`, a `Reply`. Use it in a `with` block.

    It refuses the histories that the real ones do. `url` is the base for most SDKs; OpenAI's needs
    "/v1" after it. As at OpenAI, a chat stream has usage only if it asks for that.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play = lambda request: Reply()
        self.sends_usage = self.accepts_stream_options = True
        self.requests, self.refused = [], 0
        """The requests that were billed, and how many more got one of a reply's `refusals`."""
        self.tokens, self.cost = 0, Decimal(0)
        self._refusals, self._lock = Counter(), Lock()

    @property
    def bill(self):
        """Tokens and dollars."""
        return self.tokens, float(self.cost)

    def settle(self, request, reply):
        """Return the request's HTTP status, and bill it if that is 200."""
        with self._lock:
            history = json.dumps(request.messages)
            if (tries := self._refusals[history]) < len(reply.refusals):
                self._refusals[history] += 1
                self.refused += 1
                return reply.refusals[tries]
            tokens, cost = reply.bill(request.body["model"])
            self.tokens += tokens
            self.cost += cost
            self.requests.append(request)
            return 200

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = _request(unquote(self.path.partition("?")[0]), body)
        if cause := fault(request):
            return self.refuse(400, cause)
        if "stream_options" in body and not provider.accepts_stream_options:
            return self.refuse(400, "Unrecognized request argument supplied: stream_options")
        reply = provider.play(request)
        if (status := provider.settle(request, reply)) != 200:
            return self.refuse(status, "Try again.")

        must_ask = request.api == "chat" and body.get("stream")
        has_asked = (body.get("stream_options") or {}).get("include_usage")
        make_whole, make_events = APIS[request.api]
        whole = make_whole(reply, body["model"], provider.sends_usage and (has_asked or not must_ask))
        if not body.get("stream"):
            return self.send(200, "application/json", json.dumps(whole).encode())
        events = list(make_events(whole))
        frame = _binary_frame if request.api == "bedrock" else _frame
        data = b"".join(map(frame, events)) + b"data: [DONE]\n\n" * (request.api == "chat")
        sent = b"".join(map(frame, takewhile(_is_content, events))) if reply.is_cut_off else None
        return self.send(200, "text/event-stream", data, sent)

    def refuse(self, status, message):
        error = {"type": "invalid_request_error" if status == 400 else "api_error", "message": message}
        body = {"type": "error", "error": error, "message": message}
        self.send(status, "application/json", json.dumps(body).encode())

    def send(self, status, kind, data, part=None):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(data))
        self.send_header("retry-after-ms", 1)  # the SDKs would wait half a second
        self.end_headers()
        with suppress(ConnectionError):  # the client has given up
            self.wfile.write(part or data)

    def log_message(self, *_):
        pass


def _request(path, body):
    for api, pattern in PATHS_WITH_MODEL.items():
        if found := pattern.fullmatch(path):
            body |= found.groupdict()
            return Request(api, body)
    return Request(PATHS[path], body)


def _binary_frame(event):
    """Encode an event as AWS does: lengths, headers and payload, with a checksum after the first and last."""
    [(kind, payload)] = event.items()
    named = {b":event-type": kind.encode(), b":message-type": b"event"}
    headers = b"".join(
        bytes([len(it)]) + it + struct.pack(">BH", 7, len(named[it])) + named[it] for it in named
    )
    body = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", len(body) + 16, len(headers))
    framed = lengths + struct.pack(">I", crc32(lengths)) + body
    return framed + struct.pack(">I", crc32(framed))


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _is_content(event):
    is_last_chunk = "choices" in event and event["choices"][0]["finish_reason"]
    is_last_chunk = (
        is_last_chunk or "messageStop" in event or "finishReason" in event.get("candidates", [()])[0]
    )
    return not is_last_chunk and event.get("type") not in ("response.completed", "message_delta")
