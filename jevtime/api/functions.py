"""Functions that are handed to `jevtime.run`. A scenario holds only their names, and the host gets them pickled."""

import functools
import io
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle

from jevtime.model.errors import InputError

_CACHED_FUNCTION = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A cached function pickles as its name, which the host could not import from a notebook."""
        if isinstance(value, _CACHED_FUNCTION) and _is_only_here(value):
            parameters = value.cache_parameters()
            return _cached, (value.__wrapped__, parameters["maxsize"], parameters["typed"])
        return super().reducer_override(value)


def _is_only_here(function: Any) -> bool:
    return function.__module__ == "__main__" or "<" in function.__qualname__


def _cached(function: Callable[..., Any], maxsize: int | None, typed: bool) -> Callable[..., Any]:
    return functools.lru_cache(maxsize=maxsize, typed=typed)(function)


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


class LiveFunctions:
    def __init__(self) -> None:
        self.pickled: dict[str, bytes] = {}  # by the text that stands for each

    def named(self, arms: Any) -> Any:
        """The arms' tables, with a text such as `<judge>` for each function."""
        if not isinstance(arms, Mapping):
            return arms  # building the scenario reports it
        return {name: self._named_in(name, {"python": arm} if callable(arm) else arm) for name, arm in arms.items()}

    def _named_in(self, arm: str, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        named = dict(table)
        if "python" in table:
            named["python"] = self._text_for(arm, table["python"])
        if "vary" in table:
            named["vary"] = self._named_in(arm, table["vary"])
        return named

    def _text_for(self, arm: str, function: Any) -> Any:
        """Under `vary` there are several, in a list or by name."""
        if isinstance(function, list):
            return [self._text_for(arm, each) for each in function]
        if isinstance(function, dict):
            return {name: self._text_for(arm, each) for name, each in function.items()}
        if not callable(function):
            return function
        text = f"<{name_of(function)}>"
        if text in self.pickled:
            text = f"<{name_of(function)} #{len(self.pickled) + 1}>"
        buffer = io.BytesIO()
        try:
            _Pickler(buffer).dump(function)
        except Exception as error:
            raise InputError(
                f"arms.{arm}: {text} uses something that cannot be copied to another process ({error}). Make a client "
                "or connection in a function with functools.cache, or put the code in a file"
            ) from None
        self.pickled[text] = buffer.getvalue()
        return text
