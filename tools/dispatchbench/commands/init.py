"""Write an asv.conf.json into your repository, so that you can run asv there.

An existing file is never overwritten. asv's results are stored outside the checkout.

Examples:
  dispatchbench init
  dispatchbench init --package meters --cases cases.py
"""

import json
import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..asv_results import asv_config
from ..base.errors import Exit, InputError
from ..base.storage import write_text
from ..base.text import code
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    output = f"the file to write (default: {asv_config.NAME} at the top of the checkout)"
    parser.add_argument("-o", "--output", **flags.FILE, help=output)
    target_flags.add_repository(parser)


def execute(args: Namespace) -> Exit:
    resolver = target_flags.resolver(args, configured=False)
    if resolver.checkout is None:
        raise target_flags.not_in_a_checkout(resolver.package)
    resolver.tree(resolver.resolve("WORKTREE"))
    root = resolver.checkout.root
    file = args.output or root / asv_config.NAME
    # asv refuses to run if it finds both asv.conf.json and asv.conf.jsonc.
    for existing in filter(os.path.lexists, [file] if args.output else [file, f"{file}c"]):
        raise InputError(
            f"{code(existing)} already exists, and was not changed. Write another file with "
            "`-o FILE`, and pass it to asv with `--config FILE`."
        )
    config = asv_config.initial(file.parent, root, resolver.package, resolver.cases_file)
    write_text(file, json.dumps(config, indent=4) + "\n", overwrite=False)

    here = file.name == asv_config.NAME and file.parent.resolve() == Path.cwd()
    flag = "" if here else f" --config {shlex.quote(str(file))}"
    results = asv_config.expand(config["results_dir"], file.parent)
    print(f"Wrote {code(file)}. Results will be kept in {code(results)}. Next:\n")
    sides = shlex.quote(f"{resolver.checkout.default_branch() or 'HEAD'}...WORKTREE")
    print(f"    asv continuous{flag} {sides}")
    print(f"    dispatchbench report{flag} {sides} --profile")
    return Exit.OK
