"""Bytes into one connection's responses, with no I/O. llhttp does the framing, through httptools."""

import zlib

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from jevtime.wire.exchange import MAX_RESPONSE_BYTES, WireFailure

MAX_HEAD_BYTES = 2**18  # also of trailers, or of anything else that brings no body
_GZIP, _ZLIB, _BARE_DEFLATE = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS, -zlib.MAX_WBITS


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
                raise WireFailure("protocol", f"{error}: {data[:100]!r}") from None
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

    def ends_with_connection(self) -> bool:
        """Whether a response has begun that gives neither a length nor chunks."""
        chunked = self.headers.get("transfer-encoding", "").lower().endswith("chunked")
        return bool(self.status) and not chunked and "content-length" not in self.headers

    def _decode(self, piece: bytes) -> bytes:
        encoding = self.headers["content-encoding"].lower()
        if encoding in ("br", "zstd"):
            raise WireFailure("protocol", f"the body is compressed with {encoding}; jevtime reads gzip and deflate")
        if encoding not in ("gzip", "deflate") or not piece:
            return piece
        if self._inflater is None:
            self._inflater = _Inflater(encoding, first_byte=piece[0])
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
        elif key == "server-timing":  # a list, which each server on the way may add to
            self.headers[key] += ", " + text

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status
            self.keep_alive = self._parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.complete = self.status != 0
