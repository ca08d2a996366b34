"""Read R dump, as CmdStan reads it and as R's `dump()` and rstan's `stan_rdump()` write it.

As in CmdStan, `3` is an integer and `3.0` is not, `c(3)` is a vector of one, and an array's first
index changes fastest. Nothing is evaluated.
"""

import math
import re
from typing import Any

import numpy as np

from sbcflow.core.errors import UserError
from sbcflow.core.values.file_rules import (
    MAX_DEPTH,
    MAX_NUMBERS,
    holds_gap,
    holds_text,
    too_deep,
    whole_number,
)

_HEXADECIMAL = r"0[xX][\da-fA-F]++\.?[\da-fA-F]*+(?:[pP][-+]?\d+)?L?"
_DECIMAL = r"(?:\d++\.?\d*+|\.\d+)(?:[eE][-+]?\d+)?[Lli]?"
_TOKEN = re.compile(
    rf"""(?:\s|\#.*)*+(?:
        (?P<number>{_HEXADECIMAL}|{_DECIMAL})(?![\w.])
        | (?P<word>[\w.]+|`[^`\n]+`)
        | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
        | (?P<arrow><\s*-)
        | (?P<sign>\S)
        | (?P<end>\Z)
    )""",
    re.VERBOSE,
)
_CONSTANTS = {"TRUE": 1, "T": 1, "FALSE": 0, "F": 0}
_ZEROS = {"integer": int, "logical": int, "double": float, "numeric": float}
_WRITE_IT = "Write the file with R's dump() or cmdstanr's write_stan_json()."


def read_r_dump(text: str) -> dict[str, Any]:
    """Read each variable as a number or an array. An error starts with the line that it is on."""
    return _Reader(text).variables()


class _Reader:
    """A recursive-descent parser, which keeps its place in the text."""

    def __init__(self, text: str) -> None:
        self._text, self._tokens = text, _TOKEN.finditer(text)
        self._token = self._previous = next(self._tokens)
        self._variable = ""
        self._numbers_made = 0

    def variables(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        while self._next():
            if self._skip(";"):
                continue
            if self._token.lastgroup not in ("word", "text"):
                raise self._unexpected("a variable's name")
            self._variable = self._take().strip("\"'`")
            if self._variable in values:
                raise self._error(f"'{self._variable}' is set twice. Remove one of the two.")
            if self._token.lastgroup != "arrow" and self._next() != "=":
                raise self._unexpected(f"`<-` after '{self._variable:.60}'")
            self._take()
            values[self._variable] = self._value(depth=1)
        return values

    def _next(self) -> str:
        return self._token[self._token.lastindex or 0]

    def _take(self) -> str:
        taken = self._next()
        self._previous, self._token = self._token, next(self._tokens, self._token)
        return taken

    def _skip(self, sign: str) -> bool:
        found = self._token["sign"] == sign
        if found:
            self._take()
        return found

    def _expect(self, sign: str) -> None:
        if not self._skip(sign):
            raise self._unexpected(f"`{sign}` in '{self._variable}'")

    def _error(self, message: str) -> UserError:
        """An error on the line of the last token that was taken."""
        line = self._text.count("\n", 0, self._previous.end()) + 1
        return UserError(f"line {line}: {message}")

    def _unexpected(self, wanted: str) -> UserError:
        found = repr(self._take()[:30]) if self._next() else "the end of the file"
        return self._error(f"expected {wanted}, but found {found}. {_WRITE_IT}")

    def _value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._error(too_deep(self._variable))
        function = self._token["word"]
        if function not in ("c", "structure", *_ZEROS):
            return self._number_or_range()
        self._take()
        self._expect("(")
        if function == "c":
            return self._vector(depth)
        if function == "structure":
            return self._structure(depth)
        size = 0 if self._next() == ")" else self._size(self._number())
        self._expect(")")
        return np.zeros(self._allow(size), _ZEROS[function])

    def _vector(self, depth: int) -> Any:
        items: list[Any] = []
        while not self._skip(")"):
            if items:
                self._expect(",")
            if self._next_is_a_label():
                self._take()
                self._take()
            items.append(self._value(depth + 1))
        if any(isinstance(item, np.ndarray) for item in items):
            return np.concatenate([np.ravel(item, order="F") for item in items])
        return np.array(items) if items else np.zeros(0, int)

    def _next_is_a_label(self) -> bool:
        """Whether a name and `=` come next, as in `c(a = 1, b = 2)`."""
        if self._token.lastgroup not in ("word", "text"):
            return False
        following = _TOKEN.match(self._text, self._token.end())
        return following is not None and following["sign"] == "="

    def _structure(self, depth: int) -> Any:
        if self._next() == ".Data" and self._next_is_a_label():
            self._take()
            self._take()
        value, shape = self._value(depth + 1), None
        while self._skip(","):
            if not self._next_is_a_label():
                raise self._unexpected(f"`.Dim =` in '{self._variable}'")
            attribute = self._take().strip("\"'`")
            self._take()
            if attribute in (".Dim", "dim"):
                shape = tuple(map(self._size, np.ravel(self._value(depth + 1)).tolist()))
            elif attribute in (".Label", "levels"):
                raise self._error(
                    f"'{self._variable}' is a factor. Write as.integer({self._variable}) instead."
                )
            elif attribute.lower().lstrip(".") in ("dim", "dims"):
                raise self._error(f"'{self._variable}' has `{attribute} =`. Write `.Dim =`.")
            else:
                self._pass_over_attribute()
        self._expect(")")
        if shape is None:
            return value
        if len(shape) > MAX_DEPTH:
            raise self._error(too_deep(self._variable))
        if math.prod(shape) != np.size(value):
            raise self._error(
                f"'{self._variable}' has {np.size(value)} values, "
                f"but its dimensions {shape} need {math.prod(shape)}."
            )
        return np.reshape(value, shape, order="F").copy()

    def _pass_over_attribute(self) -> None:
        """Skip an attribute such as `dimnames`, which means nothing to Stan."""
        brackets = 0
        while self._next() and (brackets or self._next() not in (",", ")")):
            brackets += {"(": 1, ")": -1}.get(self._take(), 0)

    def _number_or_range(self) -> Any:
        first = self._number()
        if self._next() in ("+", "-"):
            imaginary = self._number()
            if not isinstance(imaginary, complex):
                raise self._error(f"'{self._variable}' holds a sum. Write its result.")
            return complex(first.real, imaginary.imag)
        if not self._skip(":"):
            return first
        last = self._number()
        if not isinstance(first, int) or not isinstance(last, int):
            raise self._error(
                f"the range {first}:{last} in '{self._variable}' must be of integers."
            )
        steps = np.arange(self._allow(abs(last - first) + 1))
        return first + steps if first <= last else first - steps

    def _number(self) -> int | float | complex:
        if self._skip("-"):
            return -self._unsigned_number()
        self._skip("+")
        return self._unsigned_number()

    def _unsigned_number(self) -> int | float | complex:
        kind, token = self._token.lastgroup, self._next()
        if kind not in ("number", "word", "text"):
            raise self._unexpected(f"a number in '{self._variable}'")
        self._take()
        if kind == "number":
            return _parse_number(token)
        if kind == "text":
            raise self._error(holds_text(self._variable, token[1:-1]))
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        if token.lower() in ("inf", "infinity", "nan"):
            return float(token)
        if token in ("NA", "NULL") or token.startswith("NA_"):
            raise self._error(holds_gap(self._variable))
        if token == "list":
            raise self._error(
                f"'{self._variable}' is a list or a data frame. "
                "Write each of its parts as a variable, or make it an array."
            )
        raise self._error(f"'{self._variable}' holds {token[:30]!r}, not a number. {_WRITE_IT}")

    def _size(self, number: Any) -> int:
        if isinstance(number, complex) or not 0 <= number <= MAX_NUMBERS or number % 1:
            raise self._error(
                f"'{self._variable}' has the size {number}, "
                f"which must be a whole number from 0 to {MAX_NUMBERS:,}."
            )
        return int(number)

    def _allow(self, count: int) -> int:
        """Count numbers towards the limit, since `1:2000000000` could otherwise fill the memory."""
        self._numbers_made += count
        if self._numbers_made > MAX_NUMBERS:
            raise self._error(
                f"'{self._variable}' takes the file over {MAX_NUMBERS:,} numbers, the limit."
            )
        return count


def _parse_number(token: str) -> int | float | complex:
    if token.endswith("i"):
        return complex(0, float(token[:-1]))
    digits = token.rstrip("Ll")
    if digits.isdecimal():
        return whole_number(digits)
    number = float.fromhex(digits) if digits[:2] in ("0x", "0X") else float(digits)
    return whole_number(f"{number:.0f}") if digits != token and number.is_integer() else number
