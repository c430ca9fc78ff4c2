"""One gRPC channel, typed by the API's messages, and the repetition of calls that lose their server."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc  # type: ignore[import-untyped, unused-ignore]
from google.protobuf.message import Message

from orrery.credentials import read_pem
from orrery.errors import InvalidInput, Unavailable, error_for
from orrery.private_server import PrivateServer
from orrery.text import StrPath

Response = TypeVar("Response", bound=Message)
T = TypeVar("T")

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # A web proxy in the environment is meant for the web.
    ("grpc.use_local_subchannel_pool", 1),  # A new channel must not inherit an old one's back-off.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", -1),
    # Notices a host that vanished during a long watch. A server allows one ping in 5 minutes.
    ("grpc.keepalive_time_ms", 330_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_PAUSE_S = 0.1


def tls_credentials(ca: StrPath | None, cert: StrPath | None, key: StrPath | None) -> Any:
    if (cert is None) != (key is None):
        raise InvalidInput("tls_cert and tls_key go together")
    return grpc.ssl_channel_credentials(read_pem(ca), read_pem(key), read_pem(cert))


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()


class Connection:
    """Methods are named as "JobService/GetJob". Thread-safe."""

    def __init__(
        self, server: str | PrivateServer, tls: Any, metadata: tuple[tuple[str, str], ...], reconnect_s: float
    ) -> None:
        self._private = server if isinstance(server, PrivateServer) else None
        self._address, target = (server, server) if isinstance(server, str) else (server.address, server.target)
        self._metadata = metadata
        self._reconnect_s = reconnect_s
        self._answers = 0
        self._closed = False
        if tls is None:
            self._channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.secure_channel(target, tls, _CHANNEL_OPTIONS)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._channel.close()
            if self._private:
                self._private.close()

    def call(self, method: str, request: Message, response: type[Response]) -> Response:
        stub = self._channel.unary_unary(f"/orrery.v1.{method}", _serialize, response.FromString)
        answer: Response = self.repeat(lambda: stub(request, metadata=self._metadata))
        return answer

    def send(self, method: str, requests: Iterator[Message], response: type[Response]) -> Any:
        """Starts a call that streams requests, and returns its future. Use it inside repeat()."""
        stub = self._channel.stream_unary(f"/orrery.v1.{method}", _serialize, response.FromString)
        return stub.future(requests, metadata=self._metadata)

    @contextmanager
    def stream(
        self, method: str, request: Message, response: type[Response], timeout_s: float | None = None
    ) -> Iterator[Iterator[Response]]:
        """The answers of a call, which is cancelled when the block is left. Use it inside repeat()."""
        stub = self._channel.unary_stream(f"/orrery.v1.{method}", _serialize, response.FromString)
        call = stub(request, metadata=self._metadata, timeout=timeout_s)

        def answers() -> Iterator[Response]:
            for answer in call:
                self._answers += 1
                yield answer

        try:
            yield answers()
        finally:
            call.cancel()

    def repeat(self, attempt: Callable[[], T], deadline: float | None = None) -> T:
        """Runs `attempt` until it keeps its server. One that has never answered gets no second try."""
        give_up = 0.0
        answers_at_loss = -1
        while True:
            try:
                result = attempt()
            except grpc.RpcError as error:
                code, details = error.code(), error.details() or ""
            else:
                self._answers += 1
                return result
            # A server that shuts down aborts its watchers and cancels its other calls.
            if code not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.ABORTED, grpc.StatusCode.CANCELLED):
                raise error_for(code.value[0], details)
            if answers_at_loss != self._answers:
                answers_at_loss, give_up = self._answers, time.monotonic() + self._reconnect_s
            if self._closed or time.monotonic() >= give_up or not (self._answers or self._private):
                raise Unavailable(f"cannot reach the server at {self._address}: {details}")
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(details)
            if self._private:
                self._private.start()
            time.sleep(_PAUSE_S)
