"""What a Stan program's text says of its variables, beyond what stanc reports."""

import re
from pathlib import Path

from sbcflow.config.study import ModelEntry
from sbcflow.models.stan import sources

_NOT_CODE = re.compile(r'(#\s*include\s*"[^"\n]*")|"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_BLOCK_START = re.compile(
    r"\b((?:transformed\s+)?(?:data|parameters)|model|generated\s+quantities)\s*\{"
)
_INDICES = r"(?:\[[^;~|]*?\])?"
_NOT_VALUES = re.compile(r"(?<=\w)\[[^\]]*\]|\b(?:size|num_elements|rows|cols|dims)\s*\(\w+\)")


def without_comments(text: str) -> str:
    """The text with blanks in place of its comments and strings, so that nothing else moves."""
    return _NOT_CODE.sub(lambda found: found[1] or " " * len(found[0]), text)


def code_of(entry: ModelEntry) -> str:
    """The whole program with no comments or strings, and with each included file in its place."""

    def expanded(path: Path, included: dict[str, Path]) -> str:
        def insert(found: re.Match[str]) -> str:
            others = dict(included)
            file = others.pop("".join(found.groups("")), None)
            return expanded(file, others) if file else ""

        return sources.INCLUDE.sub(insert, without_comments(sources.read_code(path)))

    return expanded(Path(str(entry.stan)), sources.included_files(entry))


def variates(code: str) -> set[str]:
    """The variables that stand left of a `~`, or before the bar in the call of a density."""
    found = re.findall(rf"(\w+){_INDICES}\)?\s*~|_lu?p[dm]f\s*\(\s*(\w+){_INDICES}\s*\|", code)
    return {"".join(groups) for groups in found}


def computed_from(code: str, name: str) -> set[str]:
    """A variable, and all names whose values go into it by assignments, however indirectly."""
    found, waiting = set(), {name}
    while waiting:
        found.add(name := waiting.pop())
        for value in re.findall(rf"\b{name}\s*{_INDICES}\s*[-+*/.]*=(?!=)([^;]*);", code):
            waiting |= set(re.findall(r"[A-Za-z]\w*", _NOT_VALUES.sub("", value))) - found
    return found


def block(code: str, name: str) -> str:
    """The text of one block of a program, such as `transformed data`, or nothing if it has none."""
    parts = _BLOCK_START.split(code)
    names = (" ".join(heading.split()) for heading in parts[1::2])
    return dict(zip(names, parts[2::2], strict=True)).get(name, "")
