from contextlib import ExitStack

import pytest

from harness.backends.opening import open_backend
from harness.model.plan import Pass, Plan, Pointer
from harness.model.source import Source
from harness.model.target import Target

HEAD = "#include <rung.cuh>\n#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#include <mma.h>\n"


@pytest.fixture(scope="module", params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def run(request, tmp_path_factory):
    """Launches a kernel of some CUDA text on arrays, and changes them in place. A card is held to the same answers."""
    backend, folder = open_backend(Target(request.param)), tmp_path_factory.mktemp("ptx")
    if not backend.device.supports("sm_90a"):
        pytest.skip("needs sm_90a")
    files = {}

    def launch(text, name, *arrays, blocks=1):
        if text not in files:
            files[text] = folder / f"{len(files)}.cu"
            files[text].write_text(HEAD + text)
        entry = backend.load(Source(files[text], needs="sm_90a"), name)
        with ExitStack() as stack:
            buffers = {str(i): stack.enter_context(backend.allocate(each.nbytes)) for i, each in enumerate(arrays)}
            for buffer, array in zip(buffers.values(), arrays, strict=True):
                buffer.write(array)
            backend.launch(Plan((Pass(entry, (blocks,), tuple(map(Pointer, buffers))),)), buffers)
            for buffer, array in zip(buffers.values(), arrays, strict=True):
                buffer.read(array)

    launch.is_card = request.param == "cuda"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LADDER_EMULATE_PTX", "1")
        yield launch
    backend.close()
