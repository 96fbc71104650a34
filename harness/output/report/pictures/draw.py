"""Draws charts with matplotlib.

Labels cannot overlap, because none is placed among the data: each has a line of its own in a margin.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.output.report.pictures.charts import Axis, Chart, Plane, Rows
from harness.output.report.pictures.palette import Style
from harness.output.report.text import one_line
from harness.output.table import truncated

PictureFormat = Literal["svg", "png"]

WIDTH = 5.6  # of the plotting area, in inches
LINE = 15  # from one line of text to the next, in points
ROW = 0.28  # inches
LONGEST_LABEL = 90  # characters
INK, GREY, GRID = "#1a1a1a", "#555555", "#e4e4e4"

SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "text.color": INK,
    "text.parse_math": False,  # a name may hold dollar signs
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "svg.fonttype": "none",
    "svg.hashsalt": "gemm-ladder",  # the same chart gives the same bytes
}


def _short(text: str) -> str:
    return truncated(one_line(text), LONGEST_LABEL)


def _tick(value: float) -> str:
    return f"{value:.1e}".replace(".0e", "e") if 0 < value < 1e-3 else f"{value:,.10g}"


def _write(axes: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **style: Any) -> None:
    """Writes a label. `at` is a fraction of the plotting area, and `offset` is in points."""
    axes.annotate(text, at, offset, xycoords="axes fraction", textcoords="offset points", **style)


def _scale(axes: Axes, which: Literal["x", "y"], axis: Axis, values: Sequence[float]) -> None:
    ruler, low, high = axes.xaxis if which == "x" else axes.yaxis, min(values), max(values)
    axes.set(**{f"{which}label": _short(axis.label)})
    axes.grid(axis=which, color=GRID)
    ruler.set_major_formatter(ticker.FuncFormatter(lambda value, _: _tick(value)))
    round_numbers = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    if not axis.log:
        axes.set(**{f"{which}lim": (0, high * 1.04)})
        ruler.set_major_locator(round_numbers)
        return
    decades, formatter = math.log10(high / low), ruler.get_major_formatter()
    room = 10 ** max(0.04 * decades, 0.15 - decades, 0.02)
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low / room, high * room)})
    steps = (1,) if decades > 2.5 else (1, 2, 5) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    ruler.set_major_locator(ticker.LogLocator(subs=steps, numticks=12) if decades > 0.35 else round_numbers)
    ruler.set_major_formatter(formatter)
    ruler.set_minor_locator(ticker.NullLocator())


def _draw_rows(axes: Axes, body: Rows, styles: Mapping[str, Style]) -> None:
    values = [*(value for row in body.rows for value in row.values), *(mark.value for mark in body.marks)]
    _scale(axes, "x", body.x, [*values, body.origin])
    dotted = any(len(row.values) > 1 for row in body.rows)
    for index, row in enumerate(body.rows):
        colour = styles[row.kernel].colour
        if dotted:
            heights = [index + 0.6 * ((0.5 + 0.618 * count) % 1 - 0.5) for count in range(len(row.values))]
            axes.axhspan(index - 0.45, index + 0.45, color="#f5f5f5", zorder=0)
            size = 6 if len(row.values) <= 30 else 4
            axes.plot(row.values, heights, "o", color=colour, ms=size, markeredgecolor=INK, markeredgewidth=0.3)
        else:
            axes.barh(index, row.values[0] - body.origin, 0.7, body.origin, color=colour)
        _write(axes, _short(row.remark), (1, 1 - (index + 0.5) / len(body.rows)), (8, 0), va="center_baseline")
    axes.set_yticks(range(len(body.rows)), [_short(row.label) for row in body.rows])
    axes.set_ylim(len(body.rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    # A mark further right stands taller, so that its label passes over those to its left.
    for level, mark in enumerate(sorted(body.marks, key=lambda mark: mark.value), start=1):
        top = 1 + level * LINE / 72 / (ROW * len(body.rows))
        axes.axvline(mark.value, ymax=top, color=GREY, linestyle="--", linewidth=1, clip_on=False)
        at = axes.transAxes.inverted().transform(axes.transData.transform((mark.value, 0)))[0]
        _write(axes, _short(mark.label), (at, top), (-4, 0), ha="right", va="top", color=GREY)


def spread(wanted: Sequence[float], gap: float) -> list[float]:
    """Moves ascending heights between 0 and 1 until they are `gap` apart. There must be room for that."""
    heights = list(wanted)
    for index in range(1, len(heights)):
        heights[index] = max(heights[index], heights[index - 1] + gap)
    for index in reversed(range(len(heights))):
        heights[index] = min(heights[index], heights[index + 1] - gap if index + 1 < len(heights) else 1)
    return heights


def _draw_plane(axes: Axes, body: Plane, styles: Mapping[str, Style], height: float) -> None:
    xs, ys = zip(*(point for series in body.series for point in series.points), strict=True)
    _scale(axes, "x", body.x, xs)
    _scale(axes, "y", body.y, ys)
    if body.x_ticks:
        axes.set_xticks(body.x_ticks)
    to_area = axes.transData + axes.transAxes.inverted()
    ends = sorted(((to_area.transform(series.points[-1]), series) for series in body.series), key=lambda e: e[0][1])
    for (end, series), level in zip(ends, spread([end[1] for end, _ in ends], LINE / 72 / height), strict=True):
        look: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
        if series.form != "guide":
            style = styles[series.kernel]
            size = 11 if style.marker == "*" else 4 if len(series.points) > 30 else 7
            look = {"color": style.colour, "marker": style.marker, "markersize": size, "linestyle": "none"}
            look |= {"markeredgecolor": INK, "markeredgewidth": 0.3}
            axes.plot([1.075], [level], transform=axes.transAxes, clip_on=False, **look)
            look["linestyle"] = "-" if series.form == "line" else "none"
        axes.plot(*zip(*series.points, strict=True), **look)
        leader = ([end[0], 1, 1.06], [end[1], end[1], level])
        axes.plot(*leader, transform=axes.transAxes, clip_on=False, color="#b0b0b0", linewidth=0.5, zorder=1)
        ink = INK if series.kernel else GREY
        _write(axes, _short(series.label), (1.095, level), (0, 0), va="center_baseline", color=ink)


def figure_of(chart: Chart, styles: Mapping[str, Style]) -> Figure:
    """Builds a figure that the plotting area fills. The margins lie outside it, and saving includes them."""
    body = chart.body
    height = ROW * len(body.rows) if isinstance(body, Rows) else max(3.8, (len(body.series) + 1) * LINE / 72 * 1.2)
    figure = Figure(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1))
    if isinstance(body, Rows):
        _draw_rows(axes, body, styles)
    else:
        _draw_plane(axes, body, styles, height)
    above = 12 + LINE * (len(body.marks) if isinstance(body, Rows) else 0)
    subtitle = textwrap.wrap(one_line(chart.subtitle), 105, max_lines=3)
    _write(axes, "\n".join(subtitle), (0, 1), (0, above), va="bottom", color=GREY, size=9)
    _write(axes, _short(chart.title), (0, 1), (0, above + 4 + 12 * len(subtitle)), va="bottom", size=13, weight="bold")
    if chart.notes:
        _write(axes, "\n".join(chart.notes), (0, 0), (0, -42), va="top", color=GREY, size=9)
    return figure


def draw(chart: Chart, styles: Mapping[str, Style], form: PictureFormat = "svg") -> bytes:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # not the user's matplotlibrc
        matplotlib.rcParams.update(SETTINGS)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in SVG the viewer finds a font that has it
        saved = io.BytesIO()
        metadata = {"Date": None, "Creator": None, "Format": None, "Type": None} if form == "svg" else {}
        figure = figure_of(chart, styles)
        figure.savefig(saved, format=form, dpi=144, bbox_inches="tight", pad_inches=0.2, metadata=metadata)
    return saved.getvalue()
