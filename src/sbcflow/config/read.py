"""Read a config file as YAML 1.2, in which `1e-3` is a number and a repeated key an error."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sbcflow.errors import UserError


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = YAML(typ="safe", pure=True).load(path)
    except MarkedYAMLError as error:
        raise UserError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, OSError) as error:
        raise UserError(f"{path}: {error}") from None
    if not isinstance(config, dict):
        raise UserError(f"{path}: expected keys such as name, models and grid.")
    return config
