"""The stand-in checkout in the shapes that PyTorch's developers have, on the installed binaries."""

import shutil
import sysconfig
import venv
from pathlib import Path

from dispatchbench.base.storage import package_dir

from .torch_repo import git, write

_IGNORED = "/torch/*.so\n/torch/lib\n/torch/bin\n/torch/version.py\n"


def clone(repo: Path, folder: Path, *flags: str) -> Path:
    git(repo, "clone", "-q", *flags, repo.as_uri() if flags else str(repo), str(folder))
    write(folder / ".git" / "info" / "exclude", _IGNORED)
    return folder


def _environment(folder: Path, with_metadata: bool) -> Path:
    """Make an environment that has all of this one's packages but torch. Return site-packages."""
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/python*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.name != "torch" and (with_metadata or not entry.name.startswith("torch-")):
            (site / entry.name).symlink_to(entry)
    return site


def _install_binaries(package: Path) -> Path:
    """Put the build's products into ``package``, and return the newly written `_C` module."""
    installed = package_dir("torch")
    package.mkdir(exist_ok=True)
    for name in ("lib", "bin"):
        (package / name).symlink_to(installed / name)
    shutil.copy(installed / "version.py", package)
    return Path(shutil.copy(next(installed.glob("_C.*so")), package))


def scikit_build(repo: Path, folder: Path) -> tuple[Path, Path]:
    """Return a checkout, and the Python of its editable install."""
    checkout = clone(repo, folder / "pytorch")
    install_editable(checkout, _environment(folder / "env", True))
    return checkout, folder / "env" / "bin" / "python"


def install_editable(checkout: Path, site: Path) -> None:
    """Install scikit-build-core's own import hook, and leave a broken old build in the tree."""
    for name in (next(package_dir("torch").glob("_C.*so")).name, "lib/libtorch_global_deps.so"):
        write(checkout / "torch" / name, "left over from an older build")
    module = _install_binaries(site / "torch")
    sources = {"torch": str(checkout / "torch" / "__init__.py")}
    built = {"torch._C": f"torch/{module.name}", "torch.version": "torch/version.py"}
    folders = {"torch": [str(checkout / "torch"), "torch"]}
    hook = (package_dir("scikit_build_core") / "resources" / "_editable_redirect.py").read_text()
    write(
        site / "_torch_editable.py", f"{hook}\ninstall({sources}, {built}, {folders}, ['torch'])\n"
    )
    write(site / "_torch_editable.pth", f"import _torch_editable\n{checkout}\n")


def nightly(repo: Path, folder: Path, built_from: str) -> tuple[Path, Path]:
    """Return a checkout that holds a wheel's binaries, and a Python that only a `.pth` links."""
    checkout, site = clone(repo, folder / "pytorch"), _environment(folder / "env", False)
    _install_binaries(checkout / "torch")
    version = checkout / "torch" / "version.py"
    write(version, f"{version.read_text()}git_version = {git(repo, 'rev-parse', built_from)!r}\n")
    write(site / "pytorch-nightly.pth", f"{checkout}\n")
    return checkout, folder / "env" / "bin" / "python"


def partial_clone(repo: Path, folder: Path, without: str = "blob:none") -> Path:
    upload = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
    configured = ("--upload-pack", upload, "--config", f"remote.origin.uploadpack={upload}")
    return clone(repo, folder, f"--filter={without}", *configured)


def behind_main(repo: Path, folder: Path, starts_from: str, remote_branch: str) -> Path:
    """Return a clone whose branch `work` starts from a remote branch that `main` is behind."""
    clone(repo, folder)
    git(folder, "update-ref", f"refs/remotes/{remote_branch}", f"{starts_from}^{{commit}}")
    git(folder, "checkout", "-q", "-b", "work", starts_from)
    return folder


def with_default_branch(repo: Path, folder: Path, name: str) -> Path:
    clone(repo, folder)
    git(folder, "branch", "-m", "main", name)
    git(folder, "update-ref", f"refs/remotes/origin/{name}", name)
    git(folder, "symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{name}")
    git(folder, "update-ref", "-d", "refs/remotes/origin/main")
    return folder
