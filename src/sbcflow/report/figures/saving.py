"""Save a figure as PNG and as PDF."""

import io
from functools import lru_cache
from pathlib import Path

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from PIL import Image

from sbcflow.core.records import replacing


@lru_cache(maxsize=8)
def _renderer(width: int, height: int, dpi: float) -> RendererAgg:
    """Figures of one size share a renderer, since it remembers the size of each text."""
    return RendererAgg(width, height, dpi)


def png(figure: Figure) -> bytes:
    """Draw a figure as a PNG with no transparency, at the quickest compression."""
    width, height = figure.canvas.get_width_height()
    renderer = _renderer(width, height, figure.dpi)
    renderer.clear()
    figure.draw(renderer)
    image = Image.frombuffer("RGBA", (width, height), renderer.buffer_rgba()).convert("RGB")
    image.save(buffer := io.BytesIO(), "png", dpi=(figure.dpi, figure.dpi), compress_level=1)
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def save(figure: Figure, stem: Path) -> None:
    for suffix, encode in {"png": png, "pdf": pdf}.items():
        with replacing(stem.with_name(f"{stem.name}.{suffix}")) as draft:
            draft.write_bytes(encode(figure))
