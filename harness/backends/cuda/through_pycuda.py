"""Compiles with PyCUDA's SourceModule, and turns PyCUDA's failures into the harness's own errors."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pycuda.driver as cuda
from pycuda.compiler import SourceModule

from harness.errors import Crash, Unavailable
from harness.model.source import CompilerOptions, Source
from harness.toolchain import nvcc
from harness.toolchain.cache import cached_file
from harness.toolchain.sources import unit_text

warnings.filterwarnings("ignore", "The CUDA compiler succeeded")


@contextmanager
def pycuda_errors() -> Iterator[None]:
    try:
        yield
    except cuda.MemoryError:
        raise Unavailable("the GPU, or the host's pinned memory, is out of room") from None
    except cuda.RuntimeError as error:  # its class for a missing or faulty card
        raise Unavailable(f"the GPU or its driver fails: {error}") from None
    except cuda.Error as error:
        raise Crash(f"crashed: {error}") from None


def compiled_by_pycuda(context: Any, options: CompilerOptions, source: Source, arch: int) -> Path:
    """Compile into our cache, since PyCUDA's own ignores line numbers and has no lock."""
    if source.is_users:  # its kernels' names are mangled, and SourceModule does not show the PTX that has them
        return nvcc.compile_offline(source, options, arch)[0]
    target = nvcc.architecture(source, arch)

    def build(cubin: Path) -> None:
        os.environ.pop("PYCUDA_DISABLE_CACHE", None)
        context.push()  # this may be another thread
        try:
            SourceModule(
                unit_text(source, options),
                nvcc=nvcc.find_nvcc().program,
                options=nvcc.flags(options),
                no_extern_c=True,
                arch=f"compute_{target}",
                code=f"sm_{target}",
                cache_dir=str(cubin.parent),
            )
        except cuda.CompileError as error:
            parts = [part for part in (error.stderr, error.stdout) if part]
            text = "\n".join(part.decode(errors="replace") if isinstance(part, bytes) else part for part in parts)
            raise nvcc.failure(text, target, options) from None
        except cuda.Error:
            pass  # it has compiled, and does not load: Context.load will say why, by the driver's status
        finally:
            context.pop()
        (written,) = cubin.parent.glob("*.cubin")
        written.replace(cubin)

    return cached_file("pycuda", "kernel.cubin", build, *nvcc.cache_key(source, options, arch))
