"""Overlaps copies and products on several streams."""

from collections.abc import Callable, Sequence
from typing import Any

import pycuda.driver as cuda

from harness.backends.cuda.context import start_download, start_upload
from harness.backends.cuda.stream import address_of
from harness.backends.overlap import Stages, covered
from harness.backends.protocol import Buffers, Slice, Transfer
from harness.model.plan import Plan


def _upload(transfers: Sequence[Transfer], stream: Any) -> None:
    for buffer, array in transfers:
        start_upload(array, address_of(buffer), stream.handle)


def overlap(
    launch: Callable[[Plan, Buffers, int], None], streams: Sequence[Any], first: Transfer, slices: Sequence[Slice]
) -> Stages:
    def mark(stream: Any) -> Any:
        return cuda.Event().record(stream)

    start = mark(streams[0])
    _upload([first], streams[0])
    uploaded = shared = mark(streams[0])
    marks = []
    for stream, part in zip(streams, slices, strict=False):
        stream.wait_for_event(uploaded)  # one upload at a time: sharing the bus would delay the first product
        _upload(part.uploads, stream)
        uploaded = mark(stream)
        launch(part.plan, part.buffers, stream.handle)
        computed = mark(stream)
        start_download(part.download[1], address_of(part.download[0]), stream.handle)
        marks.append((uploaded, computed, mark(stream)))
    for stream in streams:
        stream.synchronize()
    times = [[start.time_till(event) for event in events] for events in marks]
    return Stages(
        total=max([start.time_till(shared), *(end for _, _, end in times)]),
        copy_in=start.time_till(uploaded),
        compute=covered([(begin, end) for begin, end, _ in times]),
        copy_out=covered([(begin, end) for _, begin, end in times]),
    )
