"""Small copies of Matplotlib's STIX fonts, which a PDF embeds several times faster.

To embed a font, Matplotlib reads all of it again for each PDF, and STIX has over 3,000 characters.
The copies hold only the usual ones, with the same shapes and spacing. They are made on first use,
and kept in Matplotlib's cache folder.
"""

import string
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools import subset
from fontTools.ttLib import TTFont, getTableModule, newTable
from matplotlib.font_manager import FontEntry, fontManager

from sbcflow.core.records import fingerprint, replacing

_FAMILY = "sbcflow"
_FILES = {400: "STIXGeneral.ttf", 700: "STIXGeneralBol.ttf"}
_CHARACTERS = string.printable + "−–…÷×±≤≥"


def _simplify_kerning(font: TTFont) -> None:
    """Move the spacing of pairs of letters to TrueType's own table, which is quicker to read."""
    (lookup,) = font["GPOS"].table.LookupList.Lookup
    pairs = getTableModule("kern").KernTable_format_0()
    pairs.coverage, pairs.kernTable = 1, {}  # 1 stands for horizontal text
    for table in lookup.SubTable:
        for first, seconds in zip(table.Coverage.glyphs, table.PairSet, strict=True):
            for pair in seconds.PairValueRecord:
                pairs.kernTable[first, pair.SecondGlyph] = pair.Value1.XAdvance
    font["kern"] = newTable("kern")
    font["kern"].version, font["kern"].kernTables = 0, [pairs]
    del font["GPOS"]


def _small_copy(name: str) -> Path:
    whole = Path(mpl.get_data_path(), "fonts", "ttf", name)
    label = fingerprint(mpl.__version__, _CHARACTERS)
    path = Path(mpl.get_cachedir(), "sbcflow", label, name)
    if not path.exists():
        options = subset.Options(notdef_outline=True, drop_tables=["FFTM", "GDEF", "GSUB"])
        with subset.load_font(whole, options) as font, replacing(path) as draft:
            subsetter = subset.Subsetter(options)
            subsetter.populate(text=_CHARACTERS)
            subsetter.subset(font)
            _simplify_kerning(font)
            font.save(draft)
    return path


@cache
def families() -> list[str]:
    """Make the copies known to Matplotlib, and list the fonts in which to look for a character."""
    for weight, name in _FILES.items():
        entry = FontEntry(str(_small_copy(name)), name=_FAMILY, weight=weight, size="scalable")
        fontManager.ttflist.append(entry)
    return [_FAMILY, "STIXGeneral", "DejaVu Sans"]
