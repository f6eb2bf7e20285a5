"""vl-convert's JavaScript engine. It gets a process of its own, because it aborts where it cannot reserve memory."""

import subprocess
import sys
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version

import msgspec
from platformdirs import user_cache_path

from jevtime.log.folder import replace_file
from jevtime.model.errors import InputError
from jevtime.report.charts.style import Spec

_PROGRAM = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.{call}.encode())"
_GZIP = 16 + zlib.MAX_WBITS


class EngineFailure(InputError):
    pass


def draw_svg(spec: Spec) -> str:
    return _ask("vegalite_to_svg(sys.stdin.buffer.read().decode(), allowed_base_urls=[])", msgspec.json.encode(spec))


@cache
def chart_library() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script.

    Bundling takes a second, so it is kept in the user's cache. It is gzipped for the checksum, which shows any damage.
    """
    kept = user_cache_path("jevtime") / f"vega-{version('vl-convert-python')}.js.gz"
    with suppress(OSError, zlib.error):
        return zlib.decompress(kept.read_bytes(), wbits=_GZIP).decode()
    library = _ask("javascript_bundle()", b"")
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        replace_file(kept, [zlib.compress(library.encode(), level=1, wbits=_GZIP)])
    return library


def _ask(call: str, given: bytes) -> str:
    done = subprocess.run([sys.executable, "-P", "-c", _PROGRAM.format(call=call)], input=given, capture_output=True)
    if not done.returncode:
        return done.stdout.decode()
    complaint = done.stderr.decode(errors="replace").strip()
    if "out of memory" in complaint.lower():
        raise EngineFailure("charts need a JavaScript engine, which cannot reserve its address space; lift `ulimit -v`")
    raise EngineFailure(f"the charts could not be drawn: {complaint[-300:]}")
