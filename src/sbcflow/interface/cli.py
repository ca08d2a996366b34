"""The `sbcflow` command."""

import argparse
import os
import pkgutil
import signal
import sys
from pathlib import Path
from typing import Any

from sbcflow.core import lifeline
from sbcflow.core.errors import UserError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sbcflow", description="Find out which algorithms can be trusted on your model."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    compare = commands.add_parser(
        "compare", help="test the approximations on your program and data, with no simulator"
    )
    compare.add_argument(
        "program", type=Path, help="a Stan program, or a PyMC or NumPyro model's file"
    )
    compare.add_argument("data", type=Path, help="its data, as CmdStan's JSON or R dump")
    compare.add_argument(
        "--algorithms",
        default=argparse.SUPPRESS,
        metavar="A,B",
        help="by default meanfield,fullrank,laplace,pathfinder",
    )
    compare.add_argument(
        "--simulations", type=int, metavar="n", help="by default, until settled or at most 200"
    )
    init = commands.add_parser("init", help="write a small study into a folder")
    init.add_argument("folder", type=Path)
    start = init.add_mutually_exclusive_group()
    start.add_argument(
        "--stan", dest="program", type=Path, help="your Stan program, to get a simulator to fill in"
    )
    start.add_argument("--examples", action="store_true", help="write the bundled studies")
    init.add_argument("--data", type=Path, help="your data, to have the simulator derived")
    check = commands.add_parser("check", help="test each model, and try one fit of each cell")
    check.add_argument("study", type=Path)
    run = commands.add_parser(
        "run",
        help="run a study on all cores",
        epilog="Anything after the study goes to Snakemake: --cores 4, --profile slurm, tables.",
        allow_abbrev=False,
    )
    run.add_argument("study", type=Path)
    run.add_argument(
        "--strict",
        action="store_true",
        help="exit non-zero unless every cell passes, with Holm's correction across the cells",
    )
    inspect = commands.add_parser("inspect", help="repeat one fit, and write a page about it")
    inspect.add_argument("study", type=Path)
    inspect.add_argument("--model", required=True)
    inspect.add_argument("--algorithm", required=True)
    inspect.add_argument("--N", type=int, help="needed if the grid has several")
    inspect.add_argument("--sim", type=int, help="counted from 0; by default the worst")
    return parser


def _command(name: str) -> Any:
    """Import a command's function. Importing only the one that is wanted keeps `--help` quick."""
    return pkgutil.resolve_name(f"sbcflow.interface.{name}")


def _run(options: argparse.Namespace, for_snakemake: list[str]) -> int:
    match options.command:
        case "compare":
            chosen = {k: v for k, v in vars(options).items() if k in ("algorithms", "simulations")}
            _command("compare:compare")(options.program, options.data, **chosen)
            return 0
        case "init":
            given = (options.folder, options.program, options.data)
            print(_command("init:init")(*given, examples=options.examples))
            return 0
        case "check":
            return _command("check:check")(options.study)
        case "inspect":
            cell = (options.model, options.algorithm, options.N)
            return _command("inspection:inspect")(options.study, *cell, options.sim)
    run = _command("strict:strict" if options.strict else "launch:snakemake")
    return run(options.study, for_snakemake)


def _tidy_up_on_signals() -> None:
    """Turn SIGINT and SIGTERM into exceptions, so that jobs are stopped and scratch files go."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # A fit that exited on SIGTERM would be taken for one that crashed.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    lifeline.stop_with_parent()


def main() -> None:
    parser = _parser()
    options, others = parser.parse_known_args()
    if others and options.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    _tidy_up_on_signals()
    try:
        sys.exit(_run(options, others))
    except UserError as error:
        lifeline.exit_with_error(str(error))
    except OSError as error:
        named = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        lifeline.exit_with_error(named)
    except KeyboardInterrupt:
        sys.exit(130)
