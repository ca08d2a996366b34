"""Lay a figure out once, and draw the result in each format.

Finding the place of every tick and text costs as much as drawing them. A `Recording` notes what a
figure asks of its renderer, and can then ask the same of any other, at any resolution.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform, TransformedBbox, TransformedPath

type Style = GraphicsContextBase


class _Player:
    """It passes recorded calls on to a renderer, and scales their pixels to that renderer's."""

    def __init__(self, renderer: RendererBase, scale: float) -> None:
        self._renderer, self._scale, self._scaling = renderer, scale, Affine2D().scale(scale)

    def _scaled(self, transform: Transform) -> Affine2D:
        return Affine2D(self._scaling.get_matrix() @ transform.get_matrix())

    def _style(self, recorded: Style) -> Style:
        style = self._renderer.new_gc()
        style.copy_properties(recorded)
        if box := recorded.get_clip_rectangle():
            style.set_clip_rectangle(TransformedBbox(box, self._scaling).frozen())
        clip: Any = recorded.get_clip_path()  # Matplotlib's annotation of it is wrong
        outline, transform = clip
        if outline is not None:
            style.set_clip_path(TransformedPath(outline, self._scaled(transform)))
        return style

    def path(self, style: Style, path: Path, transform: Transform, face: Any) -> None:
        self._renderer.draw_path(self._style(style), path, self._scaled(transform), face)

    def markers(
        self, style: Style, shape: Path, size: Transform, at: Path, transform: Transform, face: Any
    ) -> None:
        size, transform = self._scaled(size), self._scaled(transform)
        self._renderer.draw_markers(self._style(style), shape, size, at, transform, face)

    def text(
        self, style: Style, x: float, y: float, text: str, font: FontProperties, angle: float
    ) -> None:
        x, y = self._scale * x, self._scale * y
        if self._renderer.flipy():
            y = self._renderer.get_canvas_width_height()[1] - y
        self._renderer.draw_text(self._style(style), x, y, text, font, angle)


type _Call = tuple[Callable[..., None], Style, tuple[Any, ...]]


class _Recorder(RendererBase):
    """Matplotlib turns collections into paths for it. It takes no images, and no mathematics."""

    def __init__(self, dpi: float) -> None:
        super().__init__()
        self._ruler = RendererAgg(1, 1, dpi)
        self.calls: list[_Call] = []

    def flipy(self) -> bool:
        return False

    def points_to_pixels(self, points: Any) -> Any:
        return self._ruler.points_to_pixels(points)

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return self._ruler.get_text_width_height_descent(s, prop, ismath)

    def _note(self, method: Callable[..., None], gc: Style, *arguments: Any) -> None:
        style = GraphicsContextBase()
        style.copy_properties(gc)  # an artist goes on to change its own
        self.calls.append((method, style, arguments))

    def draw_path(self, gc: Style, path: Path, transform: Transform, rgbFace: Any = None) -> None:
        self._note(_Player.path, gc, path, transform.frozen(), rgbFace)

    def draw_markers(
        self,
        gc: Style,
        marker_path: Path,
        marker_trans: Transform,
        path: Path,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        size, transform = marker_trans.frozen(), trans.frozen()
        self._note(_Player.markers, gc, marker_path, size, path, transform, rgbFace)

    def draw_text(
        self,
        gc: Style,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        self._note(_Player.text, gc, x, y, s, prop, angle)


@cache
def _recorder(dpi: float) -> _Recorder:
    """Figures share a recorder, since Matplotlib remembers the size of each text by renderer."""
    return _Recorder(dpi)


class Recording:
    """All that a figure draws. It holds only until the figure is changed."""

    def __init__(self, figure: Figure) -> None:
        self.inches, self.dpi = figure.get_size_inches(), figure.dpi
        recorder = _recorder(figure.dpi)
        self._calls = recorder.calls = []
        figure.draw(recorder)

    def play(self, renderer: RendererBase) -> None:
        dpi: Any = renderer.points_to_pixels(72)
        player = _Player(renderer, dpi / self.dpi)
        for method, style, arguments in self._calls:
            method(player, style, *arguments)
