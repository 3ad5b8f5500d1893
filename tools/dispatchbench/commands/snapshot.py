"""Keep the binaries that are built now, so that a change in C++ can be compared with them.

A snapshot is found again by the native sources that it came from, uncommitted edits included.
Build your base, take a snapshot, edit, rebuild, and compare as usual.
A new snapshot replaces an earlier one of the same sources.

Examples:
  dispatchbench snapshot
  dispatchbench snapshot --list
  dispatchbench snapshot --remove 3f9c2a
"""

from argparse import ArgumentParser, Namespace

from ..base.errors import Exit, InputError
from ..base.text import code, some
from ..render.blocks import Block, Paragraph
from ..targets.builds import listing, snapshots
from ..targets.builds.snapshots import Snapshot
from ..targets.resolve import Resolver
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="list the snapshots and their sizes")
    action.add_argument(
        "--remove",
        nargs="*",
        metavar="ID",
        help="remove snapshots and their logs, each named by the start of its id, by a git ref, or "
        "by the word all; one that a run is using stays (default: the working tree's)",
    )
    action.add_argument(
        "--force",
        action="store_true",
        help="take the binaries to come from the working tree, even if its sources are newer",
    )
    target_flags.add_repo(parser)
    target_flags.add_package(parser)
    # A script can then give every command the same flags.
    parser.add_argument("--cases", **flags.FILE, help="accepted as by other commands, and not used")
    flags.add_format(parser)


def execute(args: Namespace) -> Exit:
    if args.list:
        entries = listing.entries()
        flags.show(args.format, listing.table(entries), listing.to_json(entries))
    elif args.remove is not None:
        _remove(args)
    else:
        snapshot = _resolver(args).builds.snapshot_current(args.force)
        entries = [entry for entry in listing.entries() if entry.id == snapshot.id][:1]
        warnings = listing.identical(snapshot)
        blocks: list[Block] = [*map(listing.kept, entries), *warnings]
        flags.show(args.format, blocks, listing.to_json(entries, warnings))
    return Exit.OK


def _resolver(args: Namespace) -> Resolver:
    resolver = target_flags.resolver(args)
    if resolver.checkout is None:
        raise target_flags.not_in_a_checkout(resolver.package)
    return resolver


def _remove(args: Namespace) -> None:
    chosen = {snapshot for name in args.remove or ["WORKTREE"] for snapshot in _named(args, name)}
    in_use = sorted(snapshot.id for snapshot in chosen if not snapshot.remove())
    removed = sorted({snapshot.id for snapshot in chosen} - {*in_use})
    for snapshot_id in removed:
        snapshots.log_file(snapshot_id).unlink(missing_ok=True)
    text = f"Removed {some(removed, len(removed))}." if removed else "Nothing was removed."
    flags.show(args.format, [Paragraph(text)], {"removed": removed, "warnings": [], "notes": []})
    if in_use:
        raise InputError(f"Another run is using {some(in_use)}. Try again when it has ended.")


def _named(args: Namespace, name: str) -> list[Snapshot]:
    if name == "all":
        return snapshots.stored()
    resolver = target_flags.resolver(args)
    if resolver.checkout and (name == "WORKTREE" or resolver.checkout.find_commit(name)):
        found = snapshots.stored(resolver.builds.id_of(resolver.revision(resolver.resolve(name))))
    else:
        found = snapshots.stored(name) if name else []
    if len({snapshot.id for snapshot in found}) != 1:
        how_many = "more than one snapshot" if found else "no snapshot"
        raise InputError(
            f"{code(name)} names {how_many}. `dispatchbench snapshot --list` has the ids."
        )
    return found
