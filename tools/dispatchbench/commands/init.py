"""Write an asv.conf.json into your repository, so that you can run asv there.

In a library's checkout, also show the tensor-like types that will be measured.
An existing file is never overwritten. asv's results are stored outside the checkout.

Examples:
  dispatchbench init
  dispatchbench init --write-cases cases.py
  dispatchbench init --setup 'x = torch.ones(2)' --stmt 'x.view(-1)'
"""

import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..base.errors import Exit, InputError
from ..base.storage import write_text
from ..base.text import code, count
from ..render.blocks import Block, Paragraph
from ..render.formats.text import to_text
from ..render.progress import progress
from ..report import types_table
from ..targets import asv_config, found_types
from ..targets.found_types import FoundType
from ..targets.preparer import prepare
from ..targets.resolve import WORKTREE, Resolver
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    output = f"the file to write (default: {asv_config.NAME} at the top of the checkout)"
    parser.add_argument("-o", "--output", **flags.FILE, help=output)
    write_cases = "write the types that were found as a cases file to edit, and use that file"
    parser.add_argument("--write-cases", type=Path, metavar="FILE.py", help=write_cases)
    target_flags.add_statements(parser)
    target_flags.add_repository(parser)


def execute(args: Namespace) -> Exit:
    resolver = target_flags.resolver(args, configured=False)
    if resolver.checkout is None:
        raise target_flags.not_in_a_checkout(resolver.package)
    resolver.tree(resolver.resolve(WORKTREE))
    root = resolver.checkout.root
    file = args.output or root / asv_config.NAME
    # asv refuses to run if it finds both asv.conf.json and asv.conf.jsonc.
    for existing in filter(os.path.lexists, [file] if args.output else [file, f"{file}c"]):
        if args.write_cases:
            cases = shlex.quote(str(_write_cases(resolver, args.write_cases)))
            print(f"{code(existing)} was not changed. To use the cases, pass `--cases {cases}`, or")
            print('add the file as "cases" to the "dispatchbench" section of that configuration.')
            return Exit.OK
        raise InputError(
            f"{code(existing)} already exists, and was not changed. Write another file with "
            "`-o FILE`, and pass it to asv with `--config FILE`."
        )
    cases_file = resolver.cases_file
    if args.write_cases:
        cases_file = _write_cases(resolver, args.write_cases)
    elif _searches(resolver):
        try:
            _show_types(resolver)
        except InputError as error:
            progress(f"warning: The library's types could not be listed. {error}")
    given = resolver.package_was_found, resolver.statements
    config = asv_config.initial(file.parent, root, resolver.package, cases_file, *given)
    write_text(file, json.dumps(config, indent=4) + "\n", overwrite=False)

    here = file.name == asv_config.NAME and file.parent.resolve() == Path.cwd()
    flag = "" if here else f" --config {shlex.quote(str(file))}"
    results = asv_config.expand(config["results_dir"], file.parent)
    print(f"Wrote {code(file)}. Results will be kept in {code(results)}. Next:\n")
    sides = shlex.quote(f"{resolver.checkout.default_branch() or 'HEAD'}...WORKTREE")
    print(f"    asv continuous{flag} {sides}")
    print(f"    dispatchbench report{flag} {sides} --profile")
    return Exit.OK


def _searches(resolver: Resolver) -> bool:
    return resolver.package != "torch" and not (resolver.cases_file or resolver.statements)


def _show_types(resolver: Resolver) -> tuple[FoundType, ...]:
    progress(f"Looking for tensor-like types in {code(resolver.package)}")
    types = prepare(resolver, resolver.resolve(WORKTREE)).provenance.types or ()
    usable, failed = ([each for each in types if bool(each.error) == bad] for bad in (False, True))
    blocks: list[Block] = [Paragraph(f"Found {count(len(types), 'tensor-like type')}.")]
    blocks += [types_table.types_table(usable)] * bool(usable)
    print(to_text(blocks + [types_table.errors_table(failed)] * bool(failed)))
    return types


def _write_cases(resolver: Resolver, file: Path) -> Path:
    if not _searches(resolver):
        raise InputError(
            "`--write-cases` is for a library's own types, so it cannot be used for torch, or "
            "together with `--cases` or `--stmt`."
        )
    if os.path.lexists(file):
        raise InputError(f"{code(file)} already exists, and was not changed. Name another file.")
    types = _show_types(resolver)
    if all(each.error for each in types):
        raise InputError(f"No type could be constructed, so {code(file)} was not written.")
    write_text(file, found_types.cases_file(resolver.package, types), overwrite=False)
    print(f"Wrote {code(file)}.")
    return file
