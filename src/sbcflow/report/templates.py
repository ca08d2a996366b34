"""Fill the pages' templates. All text is escaped, and figures are part of the page."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from sbcflow.core import limits
from sbcflow.core.records import write_text
from sbcflow.report import text, times


def pictures(
    folder: Path, titles: dict[str, str], limit: int | None = None
) -> list[dict[str, str]]:
    """Those of the figures that exist."""
    paths = {title: folder / f"{name}.png" for name, title in list(titles.items())[:limit]}
    return [
        {"title": title, "png": base64.b64encode(path.read_bytes()).decode()}
        for title, path in paths.items()
        if path.exists()
    ]


def _number(value: float | None, form: str = ".3g") -> str:
    if value is None or pd.isna(value):
        return "–"
    return format(value, ",.0f" if 1000 <= abs(value) < 1e12 and form == ".3g" else form)


def write_page(path: Path, template: str, /, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("sbcflow.report", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"seconds": text.seconds, "p_value": text.p_value, "number": _number}
    pages.globals |= {"limits": limits, "times": times}
    write_text(path, pages.get_template(template).render(**values))
