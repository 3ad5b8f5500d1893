"""Decoding large JSON profiles. An event stays a slice of the file until it is used."""

import codecs
import contextlib
import io
import shutil
from collections.abc import Iterator

import msgspec

from ..base.errors import InputError
from ..base.text import code
from . import limits


def content(text: io.TextIOWrapper, source: str) -> bytes:
    """Return the file as UTF-8. A string of it could take four times as much memory."""
    # JSON has no escape for an undecodable byte.
    text.reconfigure(errors="replace")
    shutil.copyfileobj(text, codecs.getwriter("utf-8")(encoded := io.BytesIO()))
    data = encoded.getvalue()
    if data.count(b"{") > limits.JSON_OBJECTS:
        raise limits.exceeded(source, f"has more than {limits.JSON_OBJECTS:,} objects")
    return data


@contextlib.contextmanager
def decoding(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise limits.exceeded(source, "nests its JSON more deeply than any profile does") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{code(source)} is a damaged {kind}: {code(error)}.") from error
    except msgspec.DecodeError as error:
        cause = "it was cut short" if "truncated" in str(error) else code(error)
        raise InputError(f"{code(source)} is damaged JSON: {cause}.") from error
    except (KeyError, ValueError, ArithmeticError) as error:
        cause = f"missing key or frame {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{code(source)} is a damaged {kind}: {code(cause)}.") from error
