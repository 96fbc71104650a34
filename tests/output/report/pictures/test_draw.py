import itertools
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, strategies
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Annotation

from harness.output.report.pictures import charts_of
from harness.output.report.pictures.draw import SETTINGS, draw, figure_of, spread
from harness.output.report.pictures.palette import styles_for
from harness.records.record import Record


@given(strategies.lists(strategies.floats(0, 1), max_size=20))
def test_spread_labels_stay_apart_and_inside(wanted):
    heights = spread(sorted(wanted), 0.05)
    assert all(-1e-9 <= height <= 1 for height in heights)
    assert all(upper - lower > 0.0499 for lower, upper in itertools.pairwise(heights))


def label_boxes(chart, styles):
    with matplotlib.rc_context(SETTINGS):
        figure = figure_of(chart, styles)
        FigureCanvasAgg(figure).draw()
        axes = figure.axes[0]
        texts = [*axes.findobj(Annotation), axes.xaxis.label, axes.yaxis.label]
        for ruler in (axes.xaxis, axes.yaxis):
            low, high = sorted(ruler.get_view_interval())
            texts += [tick.label1 for tick in ruler.get_major_ticks() if low <= tick.get_loc() <= high]
        return [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]


def overlapping(boxes):
    """Labels that are less than a space apart count too."""

    def wider(box):
        return box.expanded(1 + 8 / box.width, 1)

    return [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if wider(one).overlaps(other)]


@pytest.mark.parametrize("span", [1, 1.3, 2.2, 3, 4.9, 6, 9.9, 300, 1e6])
def test_ticks_stay_apart_on_any_range(span, timed):
    record = Record({}, (timed("a", 64, 1, norm_error=2.4e-7), timed("b", 64, span, norm_error=2.4e-7 * span)))
    boxes = label_boxes(charts_of([record])["error"], styles_for(record.results))
    assert len(boxes) >= 10 and overlapping(boxes) == []


@pytest.mark.parametrize("kind", ["ladder", "roofline", "error", "scaling", "steps", "configurations"])
def test_no_labels_overlap_even_where_kernels_tie(kind, ladder_record, sweep_record, timed):
    ties = [timed(f"a_rather_long_name_{i}", size, 50_000, place=10 + i) for i in range(8) for size in (1024, 4096)]
    records = [replace(ladder_record, results=(*ladder_record.results, *ties)), sweep_record]
    boxes = label_boxes(charts_of(records)[kind], styles_for(r for record in records for r in record.results))
    assert len(boxes) > 8
    assert overlapping(boxes) == []


def test_any_name_stays_text_in_a_picture(timed):
    names = ["<b>x", "$a^$", "_hidden", "\N{CJK UNIFIED IDEOGRAPH-884C}"]
    record = Record({}, tuple(timed(name, 64, 1) for name in [*names, "bell\a"]))
    chart, styles = charts_of([record])["ladder"], styles_for(record.results)
    texts = [element.text for element in ElementTree.fromstring(draw(chart, styles)).findall(".//{*}text")]
    assert {*names, "bell"} <= set(texts)
    assert draw(chart, styles) == draw(chart, styles)
    assert draw(chart, styles, "png").startswith(b"\x89PNG")
