"""Read the array syntax that Stan dropped in 2.33, which brms wrote until its version 2.20.

`int y[N];` becomes `array[N] int y;`, and a function's `real[] x` becomes `array[] real x`. This
works on the text, since a file that is included need not be a whole program. No line moves.
"""

import re

from sbcflow.models.stan.syntax.tree import STRING_OR_COMMENT

_KIND = (
    r"\b(?:int|real|complex|(?:row_|unit_)?vector|simplex|(?:positive_)?ordered"
    r"|(?:cov_|corr_)?matrix|cholesky_factor_(?:corr|cov))\b"
)
_BRACKETS = r"\[(?:[^][;]|\[(?:[^][;]|\[[^][;]*\])*\])*\]"
_BOUNDS = r"<(?:[^<>();]|\((?:[^();]|\([^();]*\))*\))*>"
_DECLARED = rf"(?P<type>{_KIND}(?:\s*{_BOUNDS})?(?:\s*{_BRACKETS})?)"
_DECLARED += rf"(?P<name>\s*\b[A-Za-z]\w*\s*)(?P<sizes>{_BRACKETS})"
_ARGUMENT = rf"(?P<element>{_KIND})(?P<gap>\s*)(?P<axes>\[[\s,]*\])"
# Strings and comments are matched too, so that what they hold is passed over.
_OLD = re.compile(f"{STRING_OR_COMMENT}|{_ARGUMENT}|{_DECLARED}")


def _renewed(found: re.Match[str]) -> str:
    if found["axes"]:
        return f"array{found['axes']} {found['element']}{found['gap']} "
    return f"array{found['sizes']} {found['type']}{found['name']}" if found["sizes"] else found[0]


def with_new_arrays(code: str) -> str:
    return _OLD.sub(_renewed, code)
