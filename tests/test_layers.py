"""Each package imports only from those before it, and only two of them know a model's library."""

import ast
import re
from importlib.util import resolve_name

import pytest
from helpers import ROOT

SOURCE = ROOT / "src" / "sbcflow"
LAYERS = ["core", "stats", "config", "models", "simulate", "algorithms", "study", "fit"]
LAYERS += ["calibration", "observed", "report", "workflow", "interface"]
# What the package's top level offers is the Python interface.
TOP = "interface"
LIBRARY = re.compile(
    r"sbcflow\.models\.(stan|embedded|pymc|numpyro)\b|cmdstanpy|stanli|bridgestan"
    r"|pymc|pytensor|bambi|numpyro|jax|blackjax"
)
KEYS_OF_A_LIBRARY = {"stan", "pymc", "numpyro", "stanc_options", "cpp_options", "user_header"}


def imported_by(code, package):
    """The dotted names that code imports, or that it holds as text for `importlib` to import."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(rf"^sbcflow\.(?:{'|'.join(LAYERS)})\b[\w.:]*$", node.value)
        elif isinstance(node, ast.Call) and re.search(
            r"(import_module|__import__)$", ast.unparse(node.func)
        ):
            names = (a.value for a in node.args[:1] if isinstance(a, ast.Constant))
            yield from (resolve_name(name, package) for name in names)


def layers_used(code, package):
    parts = ([*name.split("."), ""] for name in imported_by(code, package))
    return {part[1] if part[1] in LAYERS else TOP for part in parts if part[0] == "sbcflow"}


def knowledge_of_a_library(code, package):
    """The imports of a library, the uses of its config keys, and comparisons with its name."""
    found = set(filter(LIBRARY.match, imported_by(code, package)))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute) and node.attr in KEYS_OF_A_LIBRARY:
            found.add(node.attr)
        elif isinstance(node, ast.Compare):
            found.update(re.findall(r"(?i)\.library\b|'\.?(?:cmd)?stan(?:li)?'", ast.unparse(node)))
    return found


def modules(layer):
    for path in sorted((SOURCE / layer).rglob("*.py")):
        yield path, path.read_text(), ".".join(path.parent.relative_to(SOURCE.parent).parts)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(LAYERS)
    assert {path.name for path in SOURCE.glob("*.py")} == {"__init__.py", "__main__.py"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    for path, code, package in modules(layer):
        assert layers_used(code, package) <= allowed, path


@pytest.mark.parametrize(
    "code",
    [
        "import sbcflow.interface.cli",
        "import os, sbcflow.interface as other",
        "import sbcflow",
        "from sbcflow import interface",
        "from sbcflow import load",
        "from sbcflow.interface.cli import main",
        "from ..interface import cli",
        "from .. import interface",
        "def later():\n    from sbcflow.interface import cli",
        "if TYPE_CHECKING:\n    from sbcflow.interface import cli",
        "importlib.import_module('..interface.cli', __package__)",
        "__import__('sbcflow.interface')",
        "pkgutil.resolve_name('sbcflow.interface.cli:main')",
    ],
)
def test_every_form_of_import_is_seen(code):
    assert layers_used(code, "sbcflow.stats") == {"interface"}


@pytest.mark.parametrize("layer", [name for name in LAYERS if name not in ("models", "config")])
def test_only_the_models_and_the_config_know_a_models_library(layer):
    for path, code, package in modules(layer):
        assert knowledge_of_a_library(code, package) == set(), path


@pytest.mark.parametrize(
    "code",
    [
        "from sbcflow.models.stan.model import StanModel",
        "from ..models import stan",
        "import cmdstanpy",
        "if entry.stan: pass",
        "if model.library == 'Other': pass",
        "if path.suffix == '.stan': pass",
    ],
)
def test_knowledge_of_a_library_is_seen(code):
    assert knowledge_of_a_library(code, "sbcflow.fit")
