"""Starting jevtime's own helper processes."""

import subprocess
import sys
from pathlib import Path
from typing import Any


def python_command(module: str) -> list[str]:
    """Runs `module.main()` from this installation, whatever the current folder holds."""
    home = str(Path(__file__).parents[2])
    return [sys.executable, "-P", "-c", f"import sys; sys.path.append({home!r}); from {module} import main; main()"]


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
