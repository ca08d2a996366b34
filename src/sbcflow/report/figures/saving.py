"""Save a figure as PNG and as PDF."""

import io
import struct
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure

from sbcflow.core.records import replacing


@lru_cache(maxsize=8)
def _renderer(width: int, height: int, dpi: float) -> RendererAgg:
    """Figures of one size share a renderer, since it remembers the size of each text."""
    return RendererAgg(width, height, dpi)


def png(figure: Figure) -> bytes:
    """Draw a figure, and encode it as a PNG (https://www.w3.org/TR/png-3/) with no transparency.

    Matplotlib's `savefig` leaves the encoding to Pillow, which tries several filters on each row of
    pixels. Flat colours need none: without them, the file is smaller and takes a fifth of the time.
    """
    width, height = figure.canvas.get_width_height()
    renderer = _renderer(width, height, figure.dpi)
    renderer.clear()
    figure.draw(renderer)
    pixels = np.asarray(renderer.buffer_rgba())
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # each starts with 0, for no filter
    for colour in range(3):
        rows[:, 1 + colour :: 3] = pixels[..., colour]
    per_metre = round(figure.dpi / 0.0254)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),  # 8 bits each of R, G, B
        b"pHYs" + struct.pack(">IIB", per_metre, per_metre, 1),
        b"IDAT" + zlib.compress(rows.data, level=3),
        b"IEND",
    ]
    framed = ((len(each) - 4).to_bytes(4) + each + zlib.crc32(each).to_bytes(4) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def pdf(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def save(figure: Figure, stem: Path) -> None:
    for suffix, encode in {"png": png, "pdf": pdf}.items():
        with replacing(stem.with_name(f"{stem.name}.{suffix}")) as draft:
            draft.write_bytes(encode(figure))
