"""A library whose binary is a text file, so that it needs no compiler."""

from pathlib import Path

BUILT = Path(__file__).with_name("_native.so").read_text().strip()
