"""`ladder build`: compiles for any architecture, without a GPU."""

from collections.abc import Sequence
from dataclasses import replace

from harness.errors import KernelError, Unavailable
from harness.kernels.catalog import LADDERS, every_kernel, kernel_from_file
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.system.paths import CU
from harness.system.threads import in_parallel
from harness.toolchain.nvcc import compile_offline, find_nvcc


def compiler_as_device() -> Device:
    return Device("nvcc", "no device", 0, timed=False, versions={"toolkit": find_nvcc().version})


def all_sources() -> list[Kernel]:
    """List the rungs, then the kernels that their plans and the harness launch, named by folder and file."""
    others = [path for path in sorted(CU.glob("*/*.cu")) if path.parent.name not in LADDERS]
    passes = [replace(kernel_from_file(path), name=f"{path.parent.name}/{path.stem}") for path in others]
    return [*(kernel for kernel in every_kernel() if kernel.path), *passes]


def _build(kernel: Kernel, arch: int, options: CompilerOptions) -> Result:
    about = (Problem.of(kernel.op, (0, 0, 0)), RunSettings(), f"sm_{arch}")
    try:
        if not Device("nvcc", "", 0, arch).supports(kernel.needs):
            raise Unavailable(f"needs {kernel.needs}")
        _, resources = compile_offline(kernel.source(), options, arch)
    except (KernelError, Unavailable) as error:
        return kernel.failure(*about, error)
    return kernel.result(*about, "unverified").with_details(build=resources)


def build(kernels: Sequence[Kernel], architectures: Sequence[int], options: CompilerOptions) -> list[Result]:
    """Compile each kernel for each architecture. One that compiles is `unverified`, since nothing has run."""
    jobs = [(kernel, arch) for kernel in kernels for arch in architectures]
    return in_parallel(lambda job: _build(*job, options), jobs)
