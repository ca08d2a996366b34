"""Fits to observed data, and single fits, from Python."""

import html
from pathlib import Path
from typing import TYPE_CHECKING

from sbcflow.calibration.stored import read_table
from sbcflow.core.errors import UserError, listed, unknown
from sbcflow.study.names import REFERENCE, forest_plot

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_SHOWN = [
    *("model", "algorithm", "checks", "failed_checks", "inconclusive_checks"),
    *("divergences", "k_hat", "wasserstein", "elpd_loo"),
]


class Picture:
    """A PNG file that shows itself in Jupyter."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _repr_png_(self) -> bytes:
        return self.path.read_bytes()


class FitFolder:
    """One fit's page, figures and draws. In Jupyter it shows its page."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    @property
    def tree(self) -> "xr.DataTree":
        """All the fit's draws and data, as ArviZ takes them."""
        import xarray as xr  # it would add half a second to `load`

        if not (path := self.folder / "fit.nc").exists():
            raise UserError(f"the fit has no draws; {self.folder / 'index.html'} says why.")
        return xr.load_datatree(path, engine="h5netcdf")

    def figure(self, name: str) -> Picture:
        """One of the page's figures by its name, such as `pairs` or `traces`."""
        names = sorted(path.stem for path in self.folder.glob("*.png"))
        if name not in names:
            raise UserError(unknown("figure", name, names))
        return Picture(self.folder / f"{name}.png")

    def __repr__(self) -> str:
        return f"Page: {self.folder / 'index.html'}"

    def _repr_html_(self) -> str:
        page = html.escape((self.folder / "index.html").read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" style="width: 100%; height: 40rem; border: 0"></iframe>'


class Observed:
    """The tables of a study's fits to observed data."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve() / "observed"
        self.summary, self.predictive, self.distances, self.comparison = (
            read_table(folder, name)
            for name in ("observed", "predictive", "distances", "comparison")
        )
        # Results from the first release have neither of these.
        self.seeds, self.references = (
            read_table(folder, name) if (folder / f"{name}.csv").exists() else None
            for name in ("seeds", "references")
        )

    def _file(self, path: Path, lack: str) -> Path:
        if not path.exists():
            raise UserError(
                f"{lack} If an earlier sbcflow wrote these results, run the study again."
            )
        return path

    def _require_model(self, model: str) -> None:
        if model not in (models := list(self.summary["model"])):
            raise UserError(unknown("model", model, models))

    def answer(self) -> str:
        """The text that a run prints: how far each algorithm is from the reference, and where."""
        path = self._file(self._folder / "summary.txt", "these results have no such text.")
        return path.read_text(encoding="utf-8")

    def forest(self, model: str) -> Picture:
        """The forest plot of one model's reference and of all its algorithms and seeds."""
        self._require_model(model)
        path = self._folder / f"{forest_plot(model)}.png"
        return Picture(self._file(path, f"{model} has no forest plot, since no fit has draws."))

    def reference(self, model: str) -> FitFolder:
        """The page, figures and draws of the reference that a model's fits are measured against."""
        source = model
        if self.references is not None and model in set(self.references["model"]):
            source = str(self.references.set_index("model").at[model, "reference_model"])
        else:
            self._require_model(model)
        return FitFolder(
            self._file(self._folder / source / REFERENCE, f"{model} has no reference.")
        )

    def fit(self, model: str, algorithm: str) -> FitFolder:
        """The page, figures and draws of one model's fit by one algorithm."""
        pairs = list(zip(self.summary["model"], self.summary["algorithm"], strict=True))
        if (model, algorithm) not in pairs:
            raise UserError(f"give one of {listed(map(str, pairs))}.")
        return FitFolder(self._folder / model / algorithm)

    @property
    def _shown(self) -> "pd.DataFrame":
        """The main columns of the summary, of which a table from an earlier release lacks some."""
        return self.summary.filter(_SHOWN)

    def __repr__(self) -> str:
        return self._shown.to_string(index=False, na_rep="")

    def _repr_html_(self) -> str:
        return self._shown.to_html(index=False, na_rep="", float_format="{:.3g}".format)
