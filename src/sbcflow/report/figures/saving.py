"""Save a figure as PNG and as PDF."""

import io
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import path as paths
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import PdfFile, RendererPdf
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image

from sbcflow.core.records import replacing
from sbcflow.report.figures.recording import Recording


@lru_cache(maxsize=4096)
def _outline(text: str, font: FontProperties) -> paths.Path:
    """The outline of a line of text, in points."""
    vertices, codes = text_to_path.get_text_path(font, text)
    scale = font.get_size_in_points() / text_to_path.FONT_SCALE
    return paths.Path(scale * np.asarray(vertices), codes or None)


class _Pixels(RendererAgg):
    """It fills the outlines of texts, which recur, where Agg would render each letter anew."""

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        place = Affine2D().scale(self.dpi / 72).rotate_deg(angle).translate(x, self.height - y)
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(gc, _outline(s, prop.copy()), place, gc.get_rgb())


def png(recording: Recording) -> bytes:
    """Draw a figure as a PNG with no transparency, at the quickest compression."""
    dpi = recording.dpi
    width, height = (int(dpi * inches + 1e-8) for inches in recording.inches)
    recording.play(renderer := _Pixels(width, height, dpi))
    image = Image.frombuffer("RGBA", (width, height), renderer.buffer_rgba()).convert("RGB")
    image.save(buffer := io.BytesIO(), "png", dpi=(dpi, dpi), compress_level=1)
    return buffer.getvalue()


def pdf(recording: Recording) -> bytes:
    width, height = recording.inches
    file = PdfFile(buffer := io.BytesIO(), metadata={"CreationDate": None})
    file.newPage(width, height)
    recording.play(renderer := RendererPdf(file, recording.dpi, height, width))
    renderer.finalize()
    file.finalize()
    file.close()
    return buffer.getvalue()


def save(figure: Figure, stem: Path) -> None:
    recording = Recording(figure)
    for suffix, encode in {"png": png, "pdf": pdf}.items():
        with replacing(stem.with_name(f"{stem.name}.{suffix}")) as draft:
            draft.write_bytes(encode(recording))
