"""A judge on a real loopback socket that does whatever a test's function says."""

import json
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import trustme

MARKER = re.compile(r"^\[[0-9a-f]{12}\] ")


def http(body=b"", status=200, **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def verdict(choice="allow", top=0.9, options=("allow", "hold", "deny"), **more):
    shares = {option: top if option == choice else (1 - top) / (len(options) - 1) for option in options}
    answer = {"type": "choice", "choice": choice, "probabilities": shares}
    return {"model": "m-1", "answers": {"verdict": answer}, "usage": {"input_tokens": 100, "output_tokens": 10}} | more


def completion(content='{"verdict": "allow"}', finish="stop", **more):
    choice = {"message": {"content": content}, "finish_reason": finish}
    return {"model": "m-1", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}} | more


def after(seconds, reply=None):
    def behave(_):
        time.sleep(seconds)
        return reply or verdict()

    return behave


def server_context(address):
    """TLS for a fake judge. Its private CA is written to ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(address).configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    return context


@dataclass
class Request:
    line: str
    headers: dict
    body: bytes
    socket: socket.socket
    on_connection: int
    at: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def state(self):
        return self.json["state"] if "state" in self.json else self.json["messages"][-1]["content"]

    @property
    def unmarked_state(self):
        """On a busy machine the warm-up may, rarely, take the judge for a cache."""
        return MARKER.sub("", self.state)

    @property
    def scored(self):
        return b"This t" not in self.body


class FakeJudge:
    """`behave` returns a JSON document, or the response's bytes, or None to close the connection."""

    def __init__(self, behave=lambda _: verdict(), host="127.0.0.1", port=0, tls=None):
        self.behave, self.requests, self.connections, self._tls = behave, [], [], tls
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.base = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"
        self.url = f"{self.base}/v1/systemone"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def scored(self):
        return [request for request in self.requests if request.scored]

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as stream:
                served = 0
                while line := stream.readline().decode().strip():
                    pairs = (each.decode().strip().split(": ", 1) for each in iter(stream.readline, b"\r\n"))
                    headers = {name.lower(): value for name, value in pairs}
                    body = stream.read(int(headers.get("content-length", 0)))
                    self.requests.append(request := Request(line, headers, body, connection, served, time.monotonic()))
                    served += 1
                    if (reply := self.behave(request)) is None:
                        return
                    connection.sendall(reply if isinstance(reply, bytes) else http(reply))

    def close(self):
        for each in (self._listener, *self.connections):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()
