"""The building blocks of the config's definition."""

import re
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sbcflow.config.problems import describe
from sbcflow.core.errors import UserError, unknown

# A file's name can have 255 bytes, and some add a fingerprint to a model's name.
_MAX_NAME_BYTES = 200
_NAME = re.compile(r"\w[\w.-]{0,59}")


def _takes_booleans(annotation: Any) -> bool:
    return annotation is bool or any(map(_takes_booleans, get_args(annotation)))


def _holds_boolean(value: Any) -> bool:
    return any(map(_holds_boolean, value)) if isinstance(value, list) else isinstance(value, bool)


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
        extra = [key for key in given if key not in cls.model_fields]
        if extra and cls.model_config["extra"] == "forbid":
            raise ValueError(unknown("key", extra[0], cls.model_fields))
        # A key with nothing after it, as when its entries are commented out, takes its default.
        empty = [key for key in cls.model_fields if given.get(key) is None]
        return {key: value for key, value in given.items() if key not in empty}

    @field_validator("*", mode="before")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would take true as 1, and false as 0."""
        field = cls.model_fields.get(info.field_name or "")
        if field and _holds_boolean(value) and not _takes_booleans(field.annotation):
            raise ValueError(f"cannot be true or false, but is {value!r:.60}.")
        return value


def is_safe_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and len(name.encode()) <= _MAX_NAME_BYTES


def _safe_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot name a folder. Use up to 60 letters, digits, '_', '-' and '.', "
            "and start with a letter or digit."
        )
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise ValueError(
            f"{name!r} takes over {_MAX_NAME_BYTES} bytes, too many for a file's name. Shorten it."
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
    """This marks a list for which a single value may stand, so that `N: 5` means `N: [5]`."""

    @staticmethod
    def __get_pydantic_core_schema__(source: Any, handler: Any) -> Any:
        listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
        return listed.__get_pydantic_core_schema__(source, handler)

    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: Any) -> dict[str, Any]:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


def validate[S: Section](section: type[S], given: Any, *where: str) -> S:
    """Read a section that lies under the keys `where`, or report its first few problems."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        raise UserError(describe(error, given, where)) from None
