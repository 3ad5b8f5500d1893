"""Finding where a branch really starts, when the local branch that the user named is behind."""

from dataclasses import dataclass

from ...base.notices import Notice
from ...base.text import code, count
from .checkout import Checkout

# PyTorch's developers start from this branch, which follows main as its tests pass.
_STABLE = "viable/strict"


@dataclass(frozen=True)
class LaterFork:
    commit: str
    branch: str
    """The branch on which the work really starts."""
    local: str
    behind: int
    """The number of commits from the merge base with ``local`` to ``commit``."""

    def used(self) -> Notice:
        message = f"{self._cause} The base is therefore their merge base, {code(self.commit[:12])}."
        remedy = f"Update {code(self.local)}, or give the base as a commit hash to choose another."
        return Notice("base-behind", message, remedy)

    def not_used(self, head: str) -> Notice:
        message = f"{self._cause} The comparison includes whatever those commits changed."
        remedy = f"To measure your own change alone, compare {code(f'{self.local}...{head}')}."
        return Notice("base-behind", message, remedy)

    @property
    def _cause(self) -> str:
        return (
            f"The head starts from {code(self.branch)}, and your local {code(self.local)} is "
            f"{count(self.behind, 'commit')} behind that point."
        )


def later_fork(checkout: Checkout, local: str, tip: str, edited: bool) -> LaterFork | None:
    """Find a later merge base of ``tip`` than the one with the branch ``local``, if there is one.

    The candidates are that branch's remote counterparts. One that already holds all of the work
    is not a starting point, so ``tip`` itself counts only if the working tree is ``edited``.
    """
    branches = checkout.branches()
    if f"refs/heads/{local}" not in branches:
        return None
    if (first := checkout.merge_base(f"refs/heads/{local}", tip)) is None:
        return None
    names = {local, _STABLE} if local in ("main", checkout.default_branch()) else {local}
    upstream = checkout.output("for-each-ref", "--format=%(upstream)", f"refs/heads/{local}")
    fork, branch = first, ""
    for ref in branches:
        name = ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]
        found = checkout.merge_base(ref, tip) if name in names or ref == upstream else None
        if found in (None, fork) or (found == tip and not edited):
            continue
        if found and checkout.merge_base(fork, found) == fork:
            fork, branch = found, ref.split("/", 2)[2]
    if not branch:
        return None
    behind = int(checkout.output("rev-list", "--count", f"{first}..{fork}"))
    return LaterFork(fork, branch, local, behind)
