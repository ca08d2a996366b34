"""Where figures lie in a results folder."""

from pathlib import Path

from sbcflow.config.grid import Size, size_folder


def figures_folder(model: str, size: Size) -> Path:
    return Path("figures", model, size_folder(size))
