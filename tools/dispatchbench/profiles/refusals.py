"""Recognizing files that people take for profiles, and saying what to export instead."""

import re

_FOLDED = "Pass the text that `py-spy record -f raw` writes, or fold your profiler's output first."
_BINARIES = {
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"%PDF-": "a PDF",
    b"\x7fELF": "a program",
    b"PK\x03\x04": "a zip archive",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"BZh91AY": "compressed with bzip2",
    b"\x1f\x8b": "compressed twice",
    b"PERFILE2": "perf's own binary data",
    b"SQLite format 3": "an SQLite database",
    **{b"\x80%c" % version: "a pickle" for version in (2, 3, 4, 5)},
    **{b"MOJ%c" % version: "Austin's binary MOJO data" for version in (1, 2, 3, 4)},
}
_MARKUP = re.compile(r"\s*<(\?xml\s|svg\s|svg>\s*[<\n]|!doctype\s|!--|html[\s>])", re.IGNORECASE)
_PERF = "Run `perf script | stackcollapse-perf.pl`, and pass its output."
# Each has a pattern for one of the file's first lines, what the file then is, and the remedy.
_REPORTS = (
    (
        r"\s*Name\s+Self (CPU|CUDA|XPU)",
        "a table from torch's `key_averages()`, which has no stacks",
        "Call `export_chrome_trace` on the profiler, and record with `with_stack=True`.",
    ),
    (
        r"\s*ncalls\s+tottime\s|\s*\d+ function calls( \(\d+ primitive calls\))? in ",
        "a table that cProfile printed",
        "Save the profile itself, with `python -m cProfile -o FILE`.",
    ),
    (r"# Overhead\s|# Samples: .* of event", "a table from `perf report`", _PERF),
    (
        r"\S.* \d+(\.\d+)?: +(\d+ +)?[\w:-]+: *\n\s+[0-9a-f]+ \S",
        "the output of `perf script`",
        _PERF,
    ),
    (r"Thread \w+ \((idle|active)", "one stack from `py-spy dump`", "Use `py-spy record -f raw`."),
    (r".*Recorded: .*Samples: ", "a report from pyinstrument", "Run it with `-r speedscope`."),
    (
        r"Profile data file '",
        "a table from `callgrind_annotate`",
        "Pass `callgrind.out.PID` itself.",
    ),
    (r"Line # +Hits +Time", "a table from line_profiler", _FOLDED),
    (r"Traceback \(most recent call last\):", "a Python traceback", _FOLDED),
)
# Any table's last column could pass for a count.
_ROW = re.compile(r"[^;]*\S(\s{2,}|\t|\s*[,|]\s*)[-+]?[\d.]+\w{0,2}%?[\s,|]+[^;]*?[\d.]+\s*")


def what_it_is(start: bytes, text: str) -> str | None:
    """Describe a file that no reader claims, from its start, unless it may be folded stacks."""
    kind = next((kind for magic, kind in _BINARIES.items() if start.startswith(magic)), None)
    if kind is None and _MARKUP.match(text):
        kind = "an SVG, but not py-spy's" if "<svg" in text.lower() else "an XML or HTML file"
    if kind:
        return f"is {kind}, not a folded profile. {_FOLDED}"
    for pattern, kind, remedy in _REPORTS:
        if re.search(f"(?m)^(?:{pattern})", text):
            return f"seems to be {kind}. {remedy}"
    lines = [line for line in text.splitlines()[:20] if line.strip() and not line.startswith("#")]
    rows = sum(bool(len(line) < 500 and _ROW.fullmatch(line)) for line in lines)
    if rows > 1 and rows >= len(lines) / 2 and ";" not in text:
        return f"seems to be a table of numbers, which has no stacks. {_FOLDED}"
    return None
