"""Starting jevtime's own helper processes."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any


def python_command(module: str) -> list[str]:
    """Runs `module.main()` from this installation, whatever the current folder holds."""
    home = str(Path(__file__).parents[2])
    return [sys.executable, "-P", "-c", f"import sys; sys.path.append({home!r}); from {module} import main; main()"]


def host_command(interpreter: str) -> list[str]:
    """Runs `judges/host/` in any Python, without putting the rest of this installation on its import path."""
    package = str(Path(__file__).parents[1] / "judges" / "host")
    program = (
        "import sys, types; "
        f"sys.modules['jevtime_host'] = host = types.ModuleType('jevtime_host'); host.__path__ = [{package!r}]; "
        # The user's own queue.py or token.py must not stand in for the standard library's.
        "sys.path[:] = filter(None, sys.path); from jevtime_host.main import main; "
        "sys.path.insert(0, ''); main()"
    )
    return [interpreter, "-c", program]


def widen(pipe: IO[bytes], size_bytes: int) -> None:
    """Lets the pipe hold that much before its writer must wait, where the system allows it."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size_bytes)


def spawn(module: str, **options: Any) -> subprocess.Popen[bytes]:
    """Outside the terminal's process group: Ctrl-C is for the coordinator, which decides what it means."""
    return subprocess.Popen(
        python_command(module),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        **options,
    )
