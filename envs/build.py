"""Build the environment that environment.yaml describes, with no conda. `./run` calls this."""

from __future__ import annotations

import asyncio
import importlib.util
import json
import os
import re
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


async def install_conda_packages(prefix: Path) -> None:
    import rattler

    specs = re.findall(r"^  - ([\w-]+=\S+)", (ENVS / "environment.yaml").read_text(), re.MULTILINE)
    pins = [
        line
        for file in ENVS.glob(f"{rattler.Platform.current()}.pin.txt")
        for line in file.read_text().splitlines()
        if not line.startswith("#")
    ]
    records = await rattler.solve(
        ["conda-forge"], specs, constraints=pins, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def install_python_packages(uv: Path, prefix: Path) -> None:
    install = [str(uv), "pip", "install", "--quiet", "--no-deps", "--python", str(prefix)]
    # Without bytecode, every job would spend seconds on its imports.
    subprocess.run([*install, "--compile-bytecode", "-r", ENVS / "requirements.txt"], check=True)
    subprocess.run([*install, "--no-build-isolation", "--editable", ENVS.parent], check=True)
    compileall = [f"{prefix}/bin/python", "-m", "compileall", "-q", f"{ENVS.parent}/src"]
    subprocess.run(compileall, check=True)


def record_activation(prefix: Path) -> None:
    """Keep the variables that conda's activation sets: they name CmdStan and the compiler."""
    script = """
        for file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$file" >&2; done
        python -c 'import json, os; print(json.dumps(dict(os.environ)))'
    """
    start = {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    variables = json.loads(subprocess.check_output(["bash", "-c", script], env=start))
    for incidental in ("PATH", "PWD", "SHLVL", "_", "LC_CTYPE"):
        variables.pop(incidental, None)
    (prefix / "activation.json").write_text(json.dumps(variables))


def main(runtime: Path) -> None:
    installers, prefix = runtime / "installers", runtime / "env"
    (prefix / "stamp").unlink(missing_ok=True)
    for folder in (installers, prefix):
        shutil.rmtree(folder, ignore_errors=True)
    fetch_installers(installers)
    print("  Python, CmdStan and its compiler, from conda-forge", flush=True)
    asyncio.run(install_conda_packages(prefix))
    print("  Python packages, from PyPI", flush=True)
    install_python_packages(installers / "bin" / "uv", prefix)
    record_activation(prefix)
    shutil.rmtree(installers)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
