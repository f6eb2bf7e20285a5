"""Bytes into one connection's responses, with no I/O. llhttp does the framing, through httptools."""

import zlib

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from jevtime.wire.exchange import MAX_RESPONSE_BYTES, WireFailure

MAX_HEAD_BYTES = 2**18  # also of trailers, or of anything else that brings no body
_GZIP, _ZLIB, _BARE_DEFLATE = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS, -zlib.MAX_WBITS
_READABLE = ("gzip", "deflate")
_COMPRESSIONS = (*_READABLE, "br", "zstd", "compress")
_LISTS = ("content-encoding", "server-timing")  # Each server on the way may add to these headers.


def _compression(content_encoding: str) -> str:
    """The one compression in the header's list, or "". RFC 9110, 8.4.1, takes `x-gzip` for `gzip`."""
    codings = [coding.strip().removeprefix("x-") for coding in content_encoding.lower().split(",")]
    compression = " and ".join(coding for coding in codings if coding in _COMPRESSIONS)
    if compression and compression not in _READABLE:
        raise WireFailure("protocol", f"the body is compressed with {compression}; jevtime reads gzip or deflate")
    return compression


class _Inflater:
    def __init__(self, encoding: str, first_byte: int) -> None:
        if encoding == "gzip":
            self._format = _GZIP
        else:  # some servers leave out the wrapper that "deflate" calls for
            self._format = _ZLIB if first_byte & 0x0F == zlib.DEFLATED else _BARE_DEFLATE
        self._encoding = encoding
        self._stream = zlib.decompressobj(self._format)

    def inflate(self, data: bytes, room: int) -> bytes:
        """Stops one byte past `room`, so that a bomb is never unpacked."""
        inflated = bytearray()
        while data and len(inflated) <= room:
            if self._stream.eof:  # gzip allows one stream after another
                self._stream = zlib.decompressobj(self._format)
            try:
                inflated += self._stream.decompress(data, room + 1 - len(inflated))
            except zlib.error:
                raise WireFailure("protocol", f"the body is not valid {self._encoding}") from None
            data = self._stream.unused_data
        return bytes(inflated)


class ResponseReader:
    """Call `expect` before each response, then `feed` until it is `complete`. httptools calls the `on_` methods."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(  # dangerous to a proxy; clients forgive these
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.headers: dict[str, str] = {}  # by lower-case name; of a repeated header, the first
        self.keep_alive = False
        self.expect()

    def expect(self) -> None:
        self.status = 0  # until the head of the final response is whole
        self.complete = False
        self.body_bytes = self._bytes_without_body = 0
        self._inflater: _Inflater | None = None

    def feed(self, data: bytes) -> bytes:
        """The part of the body that `data` brings, decompressed."""
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade:
            raise WireFailure("protocol", "the server switched protocols") from None
        except HttpParserError as error:
            if not self.complete:
                raise WireFailure("protocol", f"{error}{self._quoted(data)}") from None
            self.keep_alive = False  # something followed the response
        if not self._pieces:
            self._bytes_without_body += len(data)
            if self._bytes_without_body > MAX_HEAD_BYTES:
                raise WireFailure("protocol", f"the headers are over {MAX_HEAD_BYTES // 2**10} KiB")
            return b""
        piece = b"".join(self._pieces)
        self._pieces.clear()
        self._bytes_without_body = 0
        if "content-encoding" in self.headers:
            piece = self._decode(piece)
        self.body_bytes += len(piece)
        if self.body_bytes > MAX_RESPONSE_BYTES:
            raise WireFailure("too_large", f"the response is over {MAX_RESPONSE_BYTES // 2**20} MiB")
        return piece

    def _quoted(self, data: bytes) -> str:
        """A response's first read, whole. A cut or a later read could hold part of a key, which no mask would know."""
        is_first = not (self.body_bytes or self._bytes_without_body)
        return f": {data.decode(errors='replace')}" if is_first else ""

    def ends_with_connection(self) -> bool:
        """Whether a response has begun that gives neither a length nor chunks."""
        chunked = self.headers.get("transfer-encoding", "").lower().endswith("chunked")
        return bool(self.status) and not chunked and "content-length" not in self.headers

    def _decode(self, piece: bytes) -> bytes:
        if self._inflater is None:
            compression = _compression(self.headers["content-encoding"])
            if not (compression and piece):
                return piece
            self._inflater = _Inflater(compression, first_byte=piece[0])
        return self._inflater.inflate(piece, room=MAX_RESPONSE_BYTES - self.body_bytes)

    def on_message_begin(self) -> None:
        if self.complete:
            raise HttpParserError("a second response to one request")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        key = name.decode("latin-1").lower()
        text = value.decode("utf-8", "replace").rstrip()
        if key not in self.headers:
            self.headers[key] = text
        elif key in _LISTS:
            self.headers[key] += ", " + text

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status
            self.keep_alive = self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.complete = self.status != 0
