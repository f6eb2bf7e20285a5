"""Calling a user's function. A plain one runs on the calling thread, and all async ones share one event loop."""

from __future__ import annotations

import asyncio
import dataclasses
import decimal
import enum
import inspect
import json
import os
import threading
import traceback
from typing import Any, Awaitable, Callable

from .calls import Call, Reply, failure, flush_output


class Function:
    def __init__(self, function: Callable[[Any], Any], loop: asyncio.AbstractEventLoop) -> None:
        self._function = function
        self._loop = loop
        self._process = os.getpid()

    def __call__(self, call: Call) -> Reply:
        try:
            returned = self._function(call.state)
            if inspect.isawaitable(returned):
                return self._await(returned, call)
            return _reply_with(returned)
        except BaseException as error:  # sys.exit too
            return failure(describe(error))
        finally:
            flush_output()
            self._end_if_forked()

    def _end_if_forked(self) -> None:
        """A child that returns from the function must not go on as a second host."""
        if os.getpid() != self._process:
            os._exit(0)

    def _await(self, awaitable: Awaitable[Any], call: Call) -> Reply:
        """Until the task has really ended, since one may ignore being cancelled."""
        ended = threading.Event()
        reply = failure("it was cancelled")

        async def run() -> None:
            nonlocal reply
            task = asyncio.current_task()
            assert task is not None
            call.cancel = lambda: self._loop.call_soon_threadsafe(task.cancel)
            try:
                reply = _reply_with(await awaitable)
            except BaseException as error:
                reply = failure(describe(error))
            self._end_if_forked()
            ended.set()

        asyncio.run_coroutine_threadsafe(run(), self._loop)
        ended.wait()
        return reply


def describe(error: BaseException) -> str:
    """What went wrong, and then the traceback from the user's first frame."""
    frames = error.__traceback__
    while frames is not None and _is_machinery(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    summary = "".join(traceback.format_exception_only(type(error), error))
    if frames is None:
        return summary
    return summary + "".join(traceback.format_exception(type(error), error, frames))


def _is_machinery(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__) or "importlib" in file


def _reply_with(returned: Any) -> Reply:
    try:
        text = json.dumps(returned, default=_as_json, skipkeys=True)
    except (TypeError, ValueError, RecursionError):  # a cycle, or an object that cannot be converted
        text = json.dumps(_unreadable(returned))
    return Reply(200, text.encode())


def _as_json(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name
    if isinstance(value, decimal.Decimal):
        return float(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy and PyTorch
        return value.tolist()
    return _unreadable(value)


def _unreadable(value: Any) -> dict[str, str]:
    """It is no verdict, and beside one it does no harm."""
    return {"not JSON": type(value).__name__}
