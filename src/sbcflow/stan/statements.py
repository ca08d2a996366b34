"""What a Stan program's text says of its variables, beyond what stanc reports."""

import re
from collections.abc import Iterable

from sbcflow.config.study import Model
from sbcflow.stan import sources


def outcomes(model: Model, inputs: Iterable[str]) -> list[str]:
    """Those of the program's data that stand left of a `~`, or before the bar of a density."""
    code = "\n".join(map(sources.read_code, sources.source_files(model)))
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", code)
    indices = r"(?:\[[^;~|]*?\])?"
    found = re.findall(rf"(\w+){indices}\)?\s*~|_lu?p[dm]f\s*\(\s*(\w+){indices}\s*\|", code)
    variates = {"".join(groups) for groups in found}
    return [name for name in inputs if name in variates]
