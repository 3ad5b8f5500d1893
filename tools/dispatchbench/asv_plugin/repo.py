"""asv's view of the repository, in which WORKTREE and environments are commits too."""

import shlex
import time
from typing import Any

from asv.plugins.git import Git
from asv.repo import NoSuchNameError, Repo
from asv.results import iter_results

from ..base.errors import InputError
from ..base.text import code
from ..targets.git.checkout import UnknownRefError
from .invocation import current


class _Targets:
    """The base of both repository classes. It looks up names with our resolver."""

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        """Do nothing, because the user's repository must not be modified."""

    def get_hash_from_name(self, name: str | None) -> str:
        invocation = current()
        if name in invocation.named:
            return name
        try:
            return invocation.remember(invocation.resolver.resolve(name or "HEAD"))
        except UnknownRefError as error:
            raise NoSuchNameError(str(error)) from error


def _now_ms() -> int:
    return int(time.time() * 1000)


class CheckoutRepo(_Targets, Git):
    dvcs = "dispatchbench-checkout"

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        invocation = current()
        assert invocation.resolver.checkout is not None
        try:
            return invocation.resolver.checkout.first_parents(shlex.split(range_spec))
        except (InputError, ValueError):
            pass
        try:
            return [invocation.remember(invocation.resolver.resolve(range_spec))]
        except UnknownRefError as error:
            raise InputError(f"{error} If it is a range, check both of its ends.") from error

    def get_name_from_hash(self, commit: str) -> Any:
        target = current().named.get(commit)
        return target.name if target else super().get_name_from_hash(commit)

    def get_date(self, commit: str) -> Any:
        is_commit = current().target(commit).kind == "commit"
        return super().get_date(commit) if is_commit else _now_ms()


class NoCheckoutRepo(_Targets, Repo):
    """Used when there is no checkout. Its history is the stored results, ordered by date."""

    dvcs = "dispatchbench-none"
    _default_branch = "HEAD"

    def __init__(self, url: str, mirror_path: str) -> None:
        pass

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        if ".." in range_spec.replace("../", ""):
            raise InputError(
                f"The range {code(range_spec)} needs a repository. Set `DISPATCHBENCH_REPO`."
            )
        return [self.get_hash_from_name(range_spec.removesuffix("^!"))]

    def get_name_from_hash(self, commit: str) -> str | None:
        target = current().named.get(commit)
        if target is None:
            return None
        return f"installed-as-{target.name}" if target.kind == "installed" else target.name

    def get_date(self, commit: str) -> int:
        return _now_ms()

    def get_tags(self) -> dict[str, str]:
        return {}

    def get_branch_commits(self, branch: str | None) -> list[str]:
        results = iter_results(str(current().results_dir))
        stored = sorted(results, key=lambda result: result.date, reverse=True)
        return list(dict.fromkeys(result.commit_hash for result in stored))

    def get_revisions(self, commits: set[str]) -> dict[str, int]:
        history = reversed(self.get_branch_commits(None))
        return {commit: number for number, commit in enumerate(history) if commit in commits}

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"
