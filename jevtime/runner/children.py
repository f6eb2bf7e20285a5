"""Starting jevtime's own helper processes."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any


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


def short_names(folder: Path) -> dict[str, str]:
    """What a stored run says in place of the scenario's folder and the user's home."""
    return {os.path.realpath(folder): ".", os.path.abspath(folder): ".", os.path.expanduser("~"): "~"}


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
