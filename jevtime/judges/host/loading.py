"""Finding the function that `file.py:function` or `module:function` names."""

from __future__ import annotations

import base64
import importlib
import importlib.util
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable


def load_function(order: dict[str, Any]) -> Callable[[Any], Any]:
    if order["pickled"]:
        sys.path[:] = order["import_path"]
        function = pickle.loads(base64.b64decode(order["pickled"]))
    else:
        place, _, name = order["python"].rpartition(":")
        sys.argv = [place]
        function = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
        for attribute in name.split("."):
            function = getattr(function, attribute)
    if not callable(function):
        raise TypeError(f"{order['python']} is a {type(function).__name__}, not a function")
    return function  # type: ignore[no-any-return]


def _import_file(path: Path) -> ModuleType:
    """It can import its neighbours, as a script can, and those of its package, as a module can."""
    path = path.expanduser().resolve()
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    sys.path.insert(0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))
        return importlib.import_module(".".join(path.with_suffix("").relative_to(root).parts))
    name = f"_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
