"""Reading a git checkout. Its files, index and refs are never written to.

The only write is to a partial clone, which gains the objects that it lacks, as on a checkout.
"""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...base.errors import InputError
from ...base.text import code, count
from ...render.progress import progress

SYMLINK = "120000"
SUBMODULE = "160000"
_FILE, EXECUTABLE = "100644", "100755"
_BRANCH_FOLDERS = ("refs/heads", "refs/remotes")
# The index's entries that are submodules, or that have a flag.
_UNWATCHED = re.compile(rb"(?:^|\0)([^H\0]|H(?= 160000)) (\d+) (\w+) 0\t([^\0]*)")
_USUAL_DEFAULTS = ("main", "master", "trunk", "develop")


class Entry(NamedTuple):
    mode: str
    object_id: str
    edited: bytes | None = None
    """The file's content, if it has uncommitted changes."""


Tree = dict[str, Entry]
"""A commit's files, keyed by their paths from the root of the repository."""


class UnknownRefError(InputError):
    pass


def blob_id(content: bytes, like: str) -> str:
    """Return git's object id for ``content``, using the same hash function as the id ``like``."""
    algorithm = "sha1" if len(like) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest()


def made_entry(content: bytes, like: str) -> Entry:
    """Return the entry of a file that is not in git."""
    return Entry(_FILE, blob_id(content, like), content)


@dataclass(frozen=True)
class Checkout:
    root: Path
    _last_tree: dict[str, Tree] = field(default_factory=dict, compare=False, repr=False)
    _is_ignored: dict[str, bool] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def open(cls, folder: Path) -> Checkout:
        """Open the repository that contains ``folder``."""
        if not folder.is_dir():
            raise InputError(f"The repository {code(folder)} is not a folder.")
        here = cls(folder.resolve())
        found = here._run("rev-parse", "--show-cdup")
        if found.returncode:
            raise InputError(f"Cannot use {code(folder)} as a git repository: {_cause(found)}.")
        return cls((here.root / os.fsdecode(found.stdout).strip()).resolve())

    def is_bare(self) -> bool:
        return self.output("rev-parse", "--is-bare-repository") == "true"

    def find_commit(self, ref: str) -> str | None:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", ref + "^{commit}")
        commit = found.stdout.decode().strip()
        # git also accepts "^main", for which it prints a hash with a leading caret.
        return commit if found.returncode == 0 and commit.isalnum() else None

    def commit(self, ref: str) -> str:
        if (commit := self.find_commit(ref)) is None:
            default = self.default_branch() if ref in _USUAL_DEFAULTS else None
            advice = f"Its default branch is {code(default)}." if default else None
            raise UnknownRefError(
                f"{code(ref)} is not a branch, tag or commit of {code(self.root)}, nor `WORKTREE`, "
                "nor the path of a Python environment. "
                + (advice or "Check the spelling, or fetch it.")
            )
        return commit

    def branches(self) -> dict[str, str]:
        """Map each branch's full name to the branch that it is an alias of, or else to ""."""
        listing = self.output("for-each-ref", "--format=%(refname) %(symref)", *_BRANCH_FOLDERS)
        return dict(line.partition(" ")[::2] for line in listing.splitlines())

    def default_branch(self) -> str | None:
        """Return the branch that a remote names, else one with a usual name, else the only one."""
        branches = self.branches()
        local = [ref.removeprefix("refs/heads/") for ref in branches if "refs/heads/" in ref]
        for remote in ("upstream", "origin"):
            if named := branches.get(f"refs/remotes/{remote}/HEAD"):
                name = named.removeprefix(f"refs/remotes/{remote}/")
                return name if name in local else f"{remote}/{name}"
        usual = (name for name in _USUAL_DEFAULTS if name in local)
        return next(usual, local[0] if len(local) == 1 else None)

    def merge_base(self, first: str, second: str) -> str | None:
        return self._run("merge-base", first, second).stdout.decode().strip() or None

    def first_parents(self, revisions: list[str]) -> list[str]:
        return self._git("rev-list", "--first-parent", *revisions, "--").decode().split()

    def line_between(self, old: str, new: str) -> list[str]:
        """Return the commits after ``old`` up to ``new``, by first parents where possible."""
        listing = self.output("rev-list", "--ancestry-path", "--parents", f"{old}..{new}", "--")
        parents = {commit: own for commit, *own in map(str.split, listing.splitlines())}
        line = []
        while new in parents:
            line.append(new)
            new = next(parent for parent in parents[new] if parent in parents or parent == old)
        return line[::-1]

    def log(self, commits: Collection[str]) -> list[tuple[str, int, list[str], str]]:
        """Return the hash, time, tags and subject of each known commit, ancestors first."""
        hashes = [commit for commit in commits if re.fullmatch("[0-9a-f]{40,64}", commit)]
        found = self._git("cat-file", "--batch-check", stdin=_lines(hashes)).decode().splitlines()
        known = {line.split()[0] for line in found if line.split()[1] == "commit"}
        if not known:
            return []
        tips = _lines(sorted(known))
        ancestry = self._git("rev-list", "--date-order", "--reverse", "--stdin", stdin=tips)
        ordered = [commit for commit in ancestry.decode().split() if commit in known]
        form = ("--format=%H%n%ct%n%D%n%s", "--decorate=short", "--decorate-refs=refs/tags")
        flags = ("-z", "--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", "--stdin")
        text = self._git("log", *form, *flags, stdin=_lines(ordered)).decode(errors="replace")
        return [
            (commit, int(time), re.findall(r"tag: ([^ ]+?)(?:, |$)", tags), subject)
            for commit, time, tags, subject in (r.split("\n", 3) for r in text.split("\0")[:-1])
        ]

    def tree(self, commit: str) -> Tree:
        """Return the files of the commit with this hash. The caller may change the result."""
        # A run with `WORKTREE` asks for HEAD's files several times in a row.
        if (tree := self._last_tree.get(commit)) is None:
            tree = self._read_tree(commit)
            self._last_tree.clear()
            self._last_tree[commit] = tree
        return tree.copy()

    def _read_tree(self, commit: str) -> Tree:
        tree = {}
        if self.promisor():  # A treeless clone lacks even the commit's folders.
            self.fetch_missing([self.output("cat-file", "commit", commit).split()[1]])
        for record in self._records("ls-tree", "-r", "-z", commit):
            details, path = record.split("\t", 1)
            mode, _kind, object_id = details.split()
            tree[path] = Entry(mode, object_id)
        return tree

    def changed_paths(self) -> list[str]:
        """List the paths that differ from HEAD, including new files that are not ignored."""
        return [*dict.fromkeys([*self._status("--untracked-files=all"), *self._hidden_edits()])]

    def _status(self, *flags: str) -> list[str]:
        records = self._records("status", "--porcelain", "-z", "--no-renames", *flags)
        # A trailing slash marks an untracked nested repository, which a branch switch can leave.
        return [record[3:] for record in records if record[-1] != "/"]

    def _hidden_edits(self) -> Iterator[str]:
        """Yield the edited paths that `git status` has been told to keep quiet about.

        A submodule's `ignore` does that, and so do `assume-unchanged` and `skip-worktree`.
        """
        for tag, mode, object_id, path in _UNWATCHED.findall(self._git("ls-files", "-zsv")):
            name, recorded = os.fsdecode(path), object_id.decode()
            if mode.decode() == SUBMODULE and (self.root / name / ".git").exists():
                if (module := Checkout(self.root / name)).find_commit("HEAD") != recorded or (
                    module._status("--untracked-files=no") or any(module._hidden_edits())
                ):
                    yield name
            elif tag != b"H" and (now := self.working_entry(name, recorded)):
                yield from [name] * (now.object_id != recorded)

    def working_entry(self, path: str, like: str) -> Entry | None:
        file = self.root / path
        if file.is_symlink():
            mode, content = SYMLINK, os.fsencode(os.readlink(file))
        elif file.is_file():
            mode, content = EXECUTABLE if os.access(file, os.X_OK) else _FILE, file.read_bytes()
        elif (file / ".git").exists():
            return Entry(SUBMODULE, Checkout(file)._state())
        else:
            return None
        return Entry(mode, blob_id(content, like), content)

    def with_edits(self, commit: str, paths: Iterable[str]) -> Tree:
        """Return the commit's files, but with these paths as they are in the working tree."""
        tree = self.tree(commit)
        for path in paths:
            if entry := self.working_entry(path, like=commit):
                tree[path] = entry
            else:
                tree.pop(path, None)
        return tree

    def _state(self) -> str:
        """Identify a submodule's content: by its commit, or by a hash that includes its edits."""
        commit = self.find_commit("HEAD") or ""
        entries = ((path, self.working_entry(path, commit)) for path in self.changed_paths())
        edits = sorted((path, entry and entry.object_id) for path, entry in entries)
        return blob_id(ascii([commit, edits]).encode(), commit) if edits else commit

    def tracked_now(self, folder: str) -> set[str]:
        return set(self._records("--literal-pathspecs", "ls-files", "-z", "--", folder))

    def tracked_with_submodules(self) -> list[str]:
        return self._records("ls-files", "-z", "--recurse-submodules")

    def ever_tracked(self, paths: Collection[str]) -> set[str]:
        """Return the paths that some commit has. If git cannot tell, that is all of them."""
        flags = ("--all", "--full-history", "--format=", "--name-only", "--no-renames", "-z")
        found = self._run("--literal-pathspecs", "log", *flags, "--", *paths)
        return set(paths if found.returncode else os.fsdecode(found.stdout).split("\0")) - {""}

    def working_files(self, *patterns: str) -> list[str]:
        """List the files that match a pattern and are not ignored, whether tracked or not."""
        return self._records("ls-files", "-z", "-co", "--exclude-standard", "--", *patterns)

    def files_matching(self, regex: str, *patterns: str) -> list[str]:
        flags = ("-lzE", "--untracked", "--no-color", "--no-recurse-submodules")
        found = self._run("grep", *flags, "-e", regex, "--", *patterns)
        return os.fsdecode(found.stdout).split("\0")[:-1]

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the paths that git ignores, or that are inside a symlinked folder.

        Git is asked about each path once. For PyTorch, each side has 9,000 headers to ask about.
        """
        if new := [path for path in paths if path not in self._is_ignored]:
            found = self._ignored_now(new)
            self._is_ignored.update({path: path in found for path in new})
        return {path for path in paths if self._is_ignored[path]}

    def _ignored_now(self, paths: list[str]) -> set[str]:
        if self.is_bare():
            return set()
        # `git check-ignore` fails on a path that goes through a symlink.
        folders = {name: self.root / name for name in {path.rpartition("/")[0] for path in paths}}
        linked_folders = {name for name, folder in folders.items() if folder.resolve() != folder}
        linked = {path for path in paths if path.rpartition("/")[0] in linked_folders}
        listing = b"\0".join(os.fsencode(path) for path in paths if path not in linked)
        found = self._run("check-ignore", "--no-index", "--stdin", "-z", stdin=listing)
        if found.returncode > 1:
            raise self._failure("check-ignore", found)
        return linked | set(os.fsdecode(found.stdout).split("\0")[:-1])

    def contents(self, tree: Tree) -> Iterator[tuple[str, bytes]]:
        """Yield each file's path and bytes. Unlike ``git archive``, ignore export attributes."""
        stored = [entry.object_id for entry in tree.values() if entry.edited is None]
        self.fetch_missing(stored)
        batch = self._git("cat-file", "--batch", stdin=_lines(stored)) if stored else b""
        position = 0
        for path, entry in tree.items():
            if entry.edited is not None:
                yield path, entry.edited
                continue
            start = batch.index(b"\n", position) + 1
            size = batch[position:start].split()[-1]
            if size == b"missing":
                raise InputError(
                    f"{code(self.root)} lacks the content of {code(path)}. Check the repository "
                    "with `git fsck`, or clone it again."
                )
            yield path, batch[start : start + int(size)]
            position = start + int(size) + 1

    def sizes(self, object_ids: Iterable[str]) -> dict[str, int]:
        """Return the size of each object that the repository has. Nothing is fetched."""
        present = self._present(sorted(set(object_ids)))
        listing = self.output("cat-file", "--batch-check", stdin=_lines(present))
        return {line.split()[0]: int(line.split()[-1]) for line in listing.splitlines()}

    def _present(self, object_ids: list[str]) -> list[str]:
        listing = ("--objects", "--no-object-names", "--ignore-missing", "--missing=allow-any")
        return self.output("rev-list", *listing, "--stdin", stdin=_lines(object_ids)).split()

    def fetch_missing(self, object_ids: Iterable[str]) -> None:
        """Fetch the objects that a partial clone lacks at once. git would fetch them one by one."""
        wanted = sorted(set(object_ids))
        if not wanted or not (remote := self.promisor()):
            return
        if not (missing := sorted(set(wanted) - set(self._present(wanted)))):
            return
        progress(f"Fetching {count(len(missing), 'object')} that this partial clone lacks")
        command = ["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--stdin"]
        command += ["--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--filter=blob:none"]
        done = self._run(*command, "--recurse-submodules=no", "--", remote, stdin=_lines(missing))
        if done.returncode:
            raise InputError(
                f"{code(self.root)} is a partial clone that lacks {count(len(missing), 'object')}, "
                f"and fetching from {code(remote)} failed: {_cause(done)}. Try again when that "
                "remote can be reached."
            )

    def promisor(self) -> str | None:
        """Return the remote that a partial clone gets its missing objects from."""
        pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
        for line in os.fsdecode(self._run("config", "--get-regexp", pattern).stdout).splitlines():
            key, _, value = line.partition(" ")
            if key.startswith("extensions."):
                return value
            if value == "true":
                return key.removeprefix("remote.").removesuffix(".promisor")
        return None

    def output(self, *arguments: str, stdin: bytes = b"") -> str:
        """Run any git command here, and return what it printed."""
        return os.fsdecode(self._git(*arguments, stdin=stdin)).strip()

    def _records(self, *arguments: str) -> list[str]:
        return os.fsdecode(self._git(*arguments)).split("\0")[:-1]

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self._run(*arguments, stdin=stdin)
        if done.returncode:
            raise self._failure(" ".join(arguments), done)
        return done.stdout

    def _failure(self, what: str, done: subprocess.CompletedProcess[bytes]) -> InputError:
        return InputError(f"{code('git ' + what)} failed in {code(self.root)}: {_cause(done)}.")

    def _run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        environ = {**environ_outside_hooks(), "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
        command = ["git", "-C", str(self.root), *arguments]
        try:
            return subprocess.run(command, input=stdin, capture_output=True, env=environ)
        except FileNotFoundError as error:
            raise InputError("`git` is not on the PATH. Install it to compare commits.") from error


def diff_files(old: str, new: str) -> str:
    """Return git's hunks for two files, with no context. A change of indentation is not one."""
    flags = ["--no-index", "--no-color", "--no-ext-diff", "--no-textconv", "--text", "-w", "-U0"]
    flags += ["--inter-hunk-context=0", "--diff-algorithm=histogram"]
    done = (here := Checkout(Path(old).parent))._run("diff", *flags, "--", old, new)
    if done.returncode not in (0, 1):
        raise here._failure("diff", done)
    return done.stdout.decode("latin-1")


def environ_outside_hooks() -> dict[str, str]:
    """Drop the variables that a git hook has, which would point git at another repository."""
    unwanted = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    return {name: value for name, value in os.environ.items() if name not in unwanted}


def _lines(items: list[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


def _cause(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = os.fsdecode(done.stderr).strip().splitlines()
    return code(lines[0] if lines else f"exit status {done.returncode}")
