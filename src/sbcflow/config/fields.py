"""The building blocks of the config's definition, and its error messages."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from sbcflow.errors import UserError, unknown


class Section(BaseModel):
    """A mapping in the config that lets no unknown key through."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _keys_are_known(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"expected keys with values, but found {given!r:.60}.")
        for key in given:
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise ValueError(unknown("key", key, cls.model_fields))
        # A key with nothing after it, as when its entries are commented out, takes its default.
        empty = [key for key in cls.model_fields if given.get(key) is None]
        return {key: value for key, value in given.items() if key not in empty}


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError(
            f"{name!r} cannot name a folder. Use up to 60 letters, digits, '_', '-' and '.', "
            "and start with a letter or digit."
        )
    return name


def _existing_file(name: str) -> str:
    path = Path(name).expanduser()
    if not path.is_file():
        raise ValueError(
            f"no file '{name}'. Paths are relative to the working folder, {Path.cwd()}."
        )
    return str(path)


Name = Annotated[str, AfterValidator(_safe_name)]
File = Annotated[str, AfterValidator(_existing_file)]
FileOrFolder = Annotated[
    str, AfterValidator(lambda n: n if Path(n).is_dir() else _existing_file(n))
]


class OneOrMore:
    """Marks a list for which a single value may stand."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
        return listed.__get_pydantic_core_schema__(source, handler)

    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: Any) -> dict[str, Any]:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


def _explain(problem: Any) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "missing":
        return "this key is required."
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", problem["ctx"]["expected"])
        return unknown("choice", problem["input"], choices)
    return f"{problem['msg'].removeprefix('Input ')}, but is {problem['input']!r:.60}."


def validate[S: Section](section: type[S], given: Any, *where: str) -> S:
    """The section, or an error with a line for each of the first few problems."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        lines = []
        for problem in error.errors()[:5]:
            steps = [*where, *(step for step in problem["loc"] if step != "[key]")]
            key = "".join(f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in steps)
            lines.append(f"{key[1:]}: {_explain(problem)}" if key else _explain(problem))
        raise UserError("\n".join(lines)) from None
