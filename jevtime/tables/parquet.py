"""The rows of a Parquet file, as plain values."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.compute
from pyarrow import types
from pyarrow.parquet import ParquetFile

from jevtime.model.errors import InputError
from jevtime.model.paths import may_overlap
from jevtime.tables.header import Wanted
from jevtime.tables.limits import MAX_FILE_BYTES, MAX_ROWS
from jevtime.tables.text import check_size, check_unpacked_size

_BATCH_ROWS = 4096


def read_parquet(path: Path, wanted: Wanted) -> Iterator[tuple[str, dict[str, Any]]]:
    check_size(path, MAX_FILE_BYTES)
    try:
        file = ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked_size(path, sum(group.total_byte_size for group in groups), MAX_FILE_BYTES)
        if file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows")
        number = 0
        for batch in file.iter_batches(_BATCH_ROWS):
            names = batch.schema.names
            columns = [_values(path, name, array, wanted) for name, array in zip(names, batch.columns, strict=True)]
            for values in zip(*columns, strict=True):
                number += 1
                yield f"row {number}", dict(zip(names, values, strict=True))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a Parquet file: {error}") from None


def _values(path: Path, name: str, array: Any, wanted: Wanted) -> list[Any]:
    """A column that has no plain form, such as one of images, is empty unless it is asked for."""
    try:
        plain_type = _plain_type(array.type)
        if plain_type != array.type:
            options = pyarrow.compute.CastOptions(plain_type, allow_time_truncate=True)
            array = array.cast(options=options)
        values = array.to_pylist()
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        if any(may_overlap(name, other) for other in wanted.named):
            raise InputError(f"{path}: the column {name!r} cannot be read as text or numbers: {error}") from None
        return [None] * len(array)
    return [None if value != value else value for value in values]  # NaN is a missing value


def _plain_type(kind: Any) -> Any:
    """Text for bytes, and microseconds for nanoseconds, which Python's own times cannot hold."""
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return pyarrow.large_string()
    if types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    if types.is_duration(kind):
        return pyarrow.duration("us")
    if types.is_time64(kind):
        return pyarrow.time64("us")
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        return pyarrow.large_list(_plain_type(kind.value_type))
    return kind
