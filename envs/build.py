"""Build the environment that environment.yaml describes, with no conda. `./run` calls this."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ENVS = Path(__file__).resolve().parent


def fetch_installers(folder: Path) -> None:
    python = sys.executable
    if importlib.util.find_spec("pip") is None:
        subprocess.run([python, "-m", "venv", folder / "pip"], check=True)
        python = str(folder / "pip" / "bin" / "python")
    options = ["--quiet", "--disable-pip-version-check", "--no-compile", "--target", str(folder)]
    subprocess.run(
        [python, "-m", "pip", "install", *options, "-r", str(ENVS / "bootstrap.txt")],
        env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore", "PIP_USER": "0"},
        check=True,
    )
    sys.path.insert(0, str(folder))


def install_python_packages(uv: Path, prefix: Path) -> None:
    install = [str(uv), "pip", "install", "--quiet", "--no-deps", "--python", str(prefix)]
    subprocess.run([*install, "-r", ENVS / "requirements.txt"], check=True)
    subprocess.run([*install, "--no-build-isolation", "--editable", ENVS.parent], check=True)
    # Without bytecode, every job would spend seconds on its imports. Libraries' own tests are half
    # of their code, and a few of their files are templates that do not compile.
    compileall = [
        f"{prefix}/bin/python",
        "-m",
        "compileall",
        "-qq",
        "-j0",
        "-x",
        "packages/.*/tests/",
    ]
    subprocess.call(
        [*compileall, *prefix.glob("lib/python3.??/site-packages"), ENVS.parent / "src"]
    )


def main(runtime: Path) -> None:
    installers, prefix = runtime / "installers", runtime / "env"
    (prefix / "stamp").unlink(missing_ok=True)
    for folder in (installers, prefix):
        shutil.rmtree(folder, ignore_errors=True)
    fetch_installers(installers)
    print("  Python, CmdStan and its compiler, from conda-forge", flush=True)
    sys.path.insert(0, str(ENVS.parent / "src"))
    from sbcflow.core import toolchain

    toolchain.install(ENVS, toolchain.pinned_specs(ENVS), prefix)
    print("  Python packages, from PyPI", flush=True)
    install_python_packages(installers / "bin" / "uv", prefix)
    shutil.rmtree(installers)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
