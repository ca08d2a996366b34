"""Install conda-forge's packages with no conda. It also runs on the machine's own Python 3.9."""

from __future__ import annotations

import asyncio
import json
import os
import re
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path


def pinned_specs(envs: Path, only: Collection[str] = ()) -> list[str]:
    """List the conda packages of environment.yaml, as `name=version`."""
    specs = re.findall(r"^  - ([\w-]+=\S+)", (envs / "environment.yaml").read_text(), re.MULTILINE)
    return [spec for spec in specs if not only or spec.partition("=")[0] in only]


async def _install(envs: Path, specs: list[str], prefix: Path) -> None:
    import rattler

    # py-rattler 0.27 renamed Platform to Subdir, and Python 3.9 can only have an earlier release.
    platform = (getattr(rattler, "Subdir", None) or rattler.Platform).current()
    pins = [
        line
        for file in envs.glob(f"{platform}.pin.txt")
        for line in file.read_text().splitlines()
        if not line.startswith("#")
    ]
    records = await rattler.solve(
        ["conda-forge"], specs, constraints=pins, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def install(envs: Path, specs: list[str], prefix: Path) -> None:
    """Install, and then write the variables for CmdStan and its compiler to activation.json."""
    asyncio.run(_install(envs, specs, prefix))
    script = """
        for file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$file" >&2; done
        "$0" -I -c 'import json, os; print(json.dumps(dict(os.environ)))'
    """
    start = {"CONDA_PREFIX": str(prefix), "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    start |= {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    variables = json.loads(
        subprocess.check_output(["bash", "-c", script, sys.executable], env=start)
    )
    for incidental in ("PATH", "PWD", "SHLVL", "_", "LC_CTYPE", "LD_LIBRARY_PATH"):
        variables.pop(incidental, None)
    (prefix / "activation.draft").write_text(json.dumps(variables))
    (prefix / "activation.draft").replace(prefix / "activation.json")
