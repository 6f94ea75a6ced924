"""Draw with matplotlib into inline SVG that suits a phone, and a light or a dark page."""

from __future__ import annotations

import functools
import io
import threading
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from markupsafe import Markup

from splitgate.report._marking import legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

P = ParamSpec("P")

# Each stands out from both backgrounds. The page's style sheet colours the text.
BLUE, AMBER, TEAL, GREY, RED = "#3b82f6", "#e08a00", "#12a594", "#8b8f98", "#e5484d"
SPLIT_COLOURS = {"train": BLUE, "holdout": AMBER, "test": TEAL}

WIDTH, ROW, LETTER = 380, 24, 6.6  # points
_LONGEST_LABEL = 22
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.color": GREY,
    "ytick.left": False,
    "legend.frameon": False,
    "legend.handlelength": 1,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_styling = threading.Lock()  # matplotlib's settings are global


class Canvas:
    def __init__(self) -> None:
        from matplotlib.figure import Figure

        self.figure = Figure(dpi=72)

    def axes(
        self, height: float, *, left: float, right: float = 14, top: float = 6, bottom: float = 40
    ) -> Axes:
        """Margins are given, because measuring the labels would draw everything twice."""
        whole = top + height + bottom
        self.figure.set_size_inches(WIDTH / 72, whole / 72)
        box = left / WIDTH, bottom / whole, 1 - (left + right) / WIDTH, height / whole
        return self.figure.add_axes(box)

    def rows(self, names: Sequence[str], row: float = ROW, **margins: float) -> Axes:
        """Axes with a labelled row for each name, the first at the top."""
        labels = list(map(label, names))
        axes = self.axes(row * len(names), left=room_for(labels), **margins)
        axes.set_yticks(range(len(names)), labels)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="x")
        axes.locator_params(axis="x", nbins=4)
        return axes


def legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)


def label(name: str) -> str:
    """Long names often differ only at their end, so the middle is what goes."""
    text = legible(name)
    kept = _LONGEST_LABEL * len(text) // max(_letters(text), 1)
    return text if len(text) <= kept else f"{text[: kept // 2]}…{text[-((kept - 1) // 2) :]}"


def room_for(labels: Sequence[str]) -> float:
    return 12 + LETTER * max(map(_letters, labels))


def _letters(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def chart(draw: Callable[Concatenate[Canvas, P], None]) -> Callable[P, Markup]:
    @functools.wraps(draw)
    def drawn(*arguments: P.args, **named: P.kwargs) -> Markup:
        return _as_svg(draw.__name__, lambda canvas: draw(canvas, *arguments, **named))

    return drawn


def _as_svg(name: str, draw: Callable[[Canvas], None]) -> Markup:
    import matplotlib

    svg = io.StringIO()
    with _styling, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": name})
        draw(canvas := Canvas())
        canvas.figure.savefig(svg, format="svg", transparent=True, metadata=_NO_METADATA)
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
