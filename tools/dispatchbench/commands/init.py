"""Write an asv.conf.json into your repository, so that asv runs there.

It overwrites nothing. asv's results then go to your data folder, and not into the checkout.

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
from . import target_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"default: {asv_config.NAME} at the top of the checkout",
    )
    target_flags.add_repository(parser)


def execute(args: Namespace) -> Exit:
    resolver = target_flags.resolver(args, configured=False)
    if resolver.checkout is None:
        raise InputError(
            f"This folder is in no git checkout of {code(resolver.package)}. Run this in one, or "
            "pass `--repo DIR`. For a library of your own, pass `--package NAME`."
        )
    resolver.tree(resolver.resolve("WORKTREE"))
    root = resolver.checkout.root
    file = args.output or root / asv_config.NAME
    # asv refuses to choose between the two spellings.
    for taken in filter(os.path.lexists, [file] if args.output else [file, f"{file}c"]):
        raise InputError(
            f"{code(taken)} exists already, and is left as it is. Write another with `-o FILE`, "
            "and give that to asv with `--config FILE`."
        )
    config = asv_config.initial(file.parent, root, resolver.package, resolver.cases_file)
    write_text(file, json.dumps(config, indent=4) + "\n", overwrite=False)

    here = file.name == asv_config.NAME and file.parent.resolve() == Path.cwd()
    flag = "" if here else f" --config {shlex.quote(str(file))}"
    results = asv_config.expand(config["results_dir"], file.parent)
    print(f"Wrote {code(file)}. Results will be kept in {code(results)}. Next:\n")
    print(f"    asv continuous{flag} main...WORKTREE")
    print(f"    dispatchbench report{flag} main...WORKTREE --profile")
    return Exit.OK
