"""Overlap is judged as counting every address would judge it."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.library.view import View, repeats_elements

sizes, strides = st.integers(0, 5), st.integers(-9, 9).map(lambda stride: 4 * stride)
views = st.builds(
    View,
    st.integers(1000, 1030).map(lambda word: 4 * word),
    st.tuples(sizes, sizes),
    st.tuples(strides, strides),
    itemsize=st.just(4),
)


def addresses(view):
    places = itertools.product(*map(range, view.shape))
    return [view.address + row * view.strides[0] + col * view.strides[1] for row, col in places]


@settings(max_examples=300)
@given(views, views)
def test_overlap(one, other):
    assert one.overlaps(other) == bool(set(addresses(one)) & set(addresses(other)))
    assert repeats_elements(one.layout) == (len(set(addresses(one))) < len(addresses(one)))
