"""Write a model that lives in a notebook to files, from which jobs can load it."""

import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from sbcflow.core.errors import UserError
from sbcflow.core.inputs import site_of
from sbcflow.core.records import fingerprint, replacing, write_text

_LOADER = '''\
"""sbcflow.compare() wrote this file. It loads the model that was handed to that function."""

import pickle
from pathlib import Path

{imports}

saved = Path(__file__).with_suffix(".pickle").read_bytes()
{loading}
'''
_OF_A_FUNCTION = "model = pickle.loads(saved)"
_OF_AN_OBJECT = "\n\ndef model(data):\n    return pickle.loads(saved)"


def as_pymc(model: Any) -> Any:
    """Give the PyMC model behind one of Bambi's, and anything else as it is."""
    if not (hasattr(model, "formula") and hasattr(model, "build")):
        return model
    model.build()
    return model.backend.model


def packages_of(model: Any) -> set[str]:
    """Name the packages that an object comes from, or that a function uses."""
    used: list[Any] = list(type(model).__mro__)
    if inspect.isfunction(function := inspect.unwrap(model)):
        outside = inspect.getclosurevars(function)
        used += [*outside.globals.values(), *outside.nonlocals.values()]
    elif inner := getattr(model, "fn", None) or getattr(
        model, "func", None
    ):  # a handler, a partial
        return packages_of(inner)
    names = (
        v.__name__ if isinstance(v, ModuleType) else getattr(v, "__module__", "") for v in used
    )
    return {str(name).partition(".")[0] for name in names}


def _pickled(model: Any) -> bytes:
    """A function goes with its code, since a job cannot import it from a notebook's folders."""
    import cloudpickle

    home = sys.modules.get(getattr(model, "__module__", ""))
    is_users = home is not None and not site_of(getattr(home, "__file__", None) or "")
    if is_users:
        cloudpickle.register_pickle_by_value(home)
    try:
        return cloudpickle.dumps(model)
    except Exception as error:
        raise UserError(f"the model cannot be pickled ({error}). Put it in a file.") from None
    finally:
        if is_users:
            cloudpickle.unregister_pickle_by_value(home)


def is_a_function(model: Any) -> bool:
    """Whether the model is still to be called with its data."""
    return not hasattr(model, "formula") and not hasattr(model, "basic_RVs")


def write_object(model: Any, packages: set[str]) -> Path:
    """Write the model to a folder that no other can have, and give the file that defines it."""
    saved = _pickled(as_pymc(model))
    name = getattr(model, "__name__", "")
    name = name if name.isidentifier() else "model"
    path = Path(f"{name}-{fingerprint(saved.hex())[:8]}", f"{name}.py")
    with replacing(path.with_suffix(".pickle")) as draft:
        draft.write_bytes(saved)
    imports = "\n".join(f"import {package}" for package in sorted(packages))
    loading = _OF_A_FUNCTION if is_a_function(model) else _OF_AN_OBJECT
    write_text(path, _LOADER.format(imports=imports, loading=loading))
    return path
