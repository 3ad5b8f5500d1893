"""A small repository and stored results for it, in the current folder."""

from dataclasses import replace
from pathlib import Path

from validation.stored_results import SIDE, store
from validation.torch_repo import git

RESULTS = Path("results")
PLAIN, SUB = "add/tensor/cpu", "add/subclass/cpu"


def commits(number, dates_fall=False, subject="change"):
    repo = Path("repo").absolute()
    repo.mkdir()
    git(repo, "init", "-q", "-b", "main")
    for place in range(number):
        day = 20 - place if dates_fall else 2 + place
        git(repo, "commit", "-q", "--allow-empty", "-m", f"{subject} {place}", day=day)
    hashes = git(repo, "rev-list", "--reverse", "main").split()
    return [replace(SIDE, id=commit, repo=str(repo)) for commit in hashes]


def measure(side, times, **options):
    """One run of one round for each case."""
    return store(RESULTS, side, {case: [[ns]] for case, ns in times.items()}, **options)
