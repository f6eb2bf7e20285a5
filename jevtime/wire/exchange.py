"""The result of one HTTP exchange."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

from msgspec import Struct

from jevtime.model.vocabulary import Reason

MAX_RESPONSE_BYTES = 16 * 2**20  # after decompression
Listener = Callable[[int, int | None, bytes], bool]  # takes each chunk of a stream; true once a token has come
_NO_HEADERS: Mapping[str, str] = MappingProxyType({})


class WireFailure(Exception):
    """Why an exchange has no complete response."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason: Reason = reason
        self.detail = detail


class Exchange(Struct, gc=False):
    start_ns: int
    chunks: list[tuple[int, int | None, bytes]]  # time since the start, slack, body bytes
    headers: Mapping[str, str] = _NO_HEADERS  # by lower-case name
    status: int = 0
    stop_ns: int = 0
    first_byte_ns: int = 0
    slack_ns: int | None = None
    kernel_stamp: bool = True  # the kernel gave a stamp on a steady clock, even one that a lost packet made useless
    rtt_ns: int | None = None
    dns_ns: int | None = None
    connect_ns: int | None = None
    tls_ns: int | None = None
    failure: Reason = ""  # why there is no complete response
    detail: str = ""

    @property
    def body(self) -> bytes:
        return b"".join([chunk[2] for chunk in self.chunks])
