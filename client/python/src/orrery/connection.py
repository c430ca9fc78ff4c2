"""One gRPC channel, typed by the API's messages, and the repetition of calls that lose their server."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc  # type: ignore[import-untyped, unused-ignore]
from google.protobuf.message import Message

from orrery.credentials import find_own_server, own_token, read_pem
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

    def __init__(self, server: str | PrivateServer, tls: Any, token: bytes | None, reconnect_s: float) -> None:
        self._private = server if isinstance(server, PrivateServer) else None
        self._address, target = (server, server) if isinstance(server, str) else (server.address, server.target)
        self._tls = tls
        self._token = token
        self._reconnect_s = reconnect_s
        self._answers = 0
        self._closed = False
        self._lock = threading.Lock()
        # By the address in digits of this user's own server. None is the server as it was named.
        self._channels: dict[str | None, Any] = {None: self._open(target, [])}
        self._own_server: str | None = None
        self._look_for_own_server()

    @property
    def is_private(self) -> bool:
        return self._private is not None

    def stop_private_server(self) -> None:
        if self._private is None:
            raise InvalidInput("only a private server can be stopped by a client")
        self._private.stop()

    def _open(self, target: str, options: list[tuple[str, str]]) -> Any:
        if self._tls is None:
            return grpc.insecure_channel(target, _CHANNEL_OPTIONS + options)
        return grpc.secure_channel(target, self._tls, _CHANNEL_OPTIONS + options)

    def _look_for_own_server(self) -> None:
        """Its token goes to its digits alone: a name may have other addresses, on which somebody else could listen."""
        if self._private or self._token:
            return
        digits = find_own_server(self._address)
        with self._lock:
            if self._closed:
                return
            if digits and digits not in self._channels:
                authority = ("grpc.default_authority", self._address.removeprefix("dns:///"))
                self._channels[digits] = self._open(digits, [authority])
            self._own_server = digits

    def _route(self) -> tuple[Any, tuple[tuple[str, bytes], ...]]:
        """A call's channel and metadata. The own server may have gone since the last, and left its port to another."""
        digits = self._own_server
        token = own_token(digits) if digits else self._token
        return self._channels[digits], (("authorization", b"Bearer " + token),) if token else ()

    def close(self) -> None:
        with self._lock:
            was_open, self._closed = not self._closed, True
        if was_open:
            for channel in self._channels.values():
                channel.close()
            if self._private:
                self._private.close()

    def call(self, method: str, request: Message, response: type[Response]) -> Response:
        def attempt() -> Any:
            channel, metadata = self._route()
            stub = channel.unary_unary(f"/orrery.v1.{method}", _serialize, response.FromString)
            return stub(request, metadata=metadata)

        answer: Response = self.repeat(attempt)
        return answer

    def send(self, method: str, requests: Iterator[Message], response: type[Response]) -> Any:
        """Starts a call that streams requests, and returns its future. Use it inside repeat()."""
        channel, metadata = self._route()
        stub = channel.stream_unary(f"/orrery.v1.{method}", _serialize, response.FromString)
        return stub.future(requests, metadata=metadata)

    @contextmanager
    def stream(
        self, method: str, request: Message, response: type[Response], timeout_s: float | None = None
    ) -> Iterator[Iterator[Response]]:
        """The answers of a call, which is cancelled when the block is left. Use it inside repeat()."""
        channel, metadata = self._route()
        stub = channel.unary_stream(f"/orrery.v1.{method}", _serialize, response.FromString)
        call = stub(request, metadata=metadata, timeout=timeout_s)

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
            route = self._route()
            try:
                result = attempt()
            except grpc.RpcError as error:
                code, details = error.code(), error.details() or ""
            else:
                self._answers += 1
                return result
            if code == grpc.StatusCode.UNAUTHENTICATED:
                # This user's server may have started, or started again, since the token was looked up.
                self._look_for_own_server()
                if self._route() != route:
                    continue
                # One that stops withdraws its own token before it frees its port, and may answer in between.
                if not route[1] and len(self._channels) > 1:
                    code = grpc.StatusCode.UNAVAILABLE
            # A server that shuts down aborts its watchers and cancels its other calls.
            if code not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.ABORTED, grpc.StatusCode.CANCELLED):
                raise error_for(code.value[0], details)
            if code == grpc.StatusCode.ABORTED and self._private:
                # Its user stopped it, and does not want it started again.
                raise Unavailable(details)
            if answers_at_loss != self._answers:
                answers_at_loss, give_up = self._answers, time.monotonic() + self._reconnect_s
            if self._closed or time.monotonic() >= give_up or not (self._answers or self._private):
                raise Unavailable(f"cannot reach the server at {self._address}: {details}")
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(details)
            if self._private:
                self._private.start()
            time.sleep(_PAUSE_S)
            self._look_for_own_server()
