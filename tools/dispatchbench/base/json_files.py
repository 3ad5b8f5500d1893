"""Writing our JSON files, and decoding them into typed records with msgspec."""

import contextlib
import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from .errors import DamagedFileError, InputError
from .text import code

SCHEMA = 1

T = TypeVar("T")
# Decoding checks these bounds, which keep NaN, infinity and overflow out of later arithmetic.
Finite = Annotated[float, msgspec.Meta(gt=-1e100, lt=1e100)]
Positive = Annotated[float, msgspec.Meta(gt=1e-100, lt=1e100)]
_struct: Callable[..., Any] = cache(msgspec.defstruct)
_DAMAGE = (msgspec.MsgspecError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def dump_json(document: dict[str, Any], indent: int | None = 2) -> str:
    return json.dumps({"schema": SCHEMA, **document}, indent=indent, allow_nan=False) + "\n"


def field_of(document: object, name: str, kind: type[T]) -> T:
    """Decode one field of a JSON object as ``kind``. An error names the path to what is wrong."""
    value: T = getattr(msgspec.convert(document, _struct("File", ((name, kind),))), name)
    return value


def load_json(path: Path, what: str, build: Callable[[dict[str, Any]], T], **options: Any) -> T:
    """Read one of our files, and decode it with ``build``. Errors call the file ``what``."""
    with reading(path, what):
        # msgspec's own parser refuses the surrogates that stand for non-UTF-8 bytes in a path.
        document = json.loads(path.read_bytes(), **options)
        if (schema := field_of(document, "schema", int)) > SCHEMA:
            raise InputError(
                f"{code(path)} has schema {schema}, but this version of dispatchbench reads only "
                f"up to schema {SCHEMA}. Upgrade dispatchbench."
            )
        return build(document)


@contextlib.contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn any failure to read or decode a file into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {code(path)}: {error.strerror}.") from error
    except _DAMAGE as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else str(error).replace("`", "'")
        message = f"{code(path)} is damaged or is not {what}: {code(cause)}."
        raise DamagedFileError(message) from error
