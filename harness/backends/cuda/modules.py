"""Compiles sources with PyCUDA's SourceModule, and keeps their kernels."""

import warnings
from typing import Any

import pycuda.driver as cuda
from pycuda.compiler import SourceModule

from harness.backends.cuda.calls import driver_errors
from harness.errors import CompileError
from harness.kernels.wrapped import declared_entry
from harness.model.plan import Entry
from harness.model.source import CompilerOptions, Source
from harness.toolchain import nvcc
from harness.toolchain.cache import cache_slot, compile_failure

warnings.filterwarnings("ignore", "The CUDA compiler succeeded")


class Modules:
    """The context must be current in the calling thread."""

    def __init__(self, options: CompilerOptions, arch: int) -> None:
        self._options, self._arch = options, arch
        self._modules: dict[Source, Any] = {}
        self._wrapped_symbols: dict[Source, str] = {}
        self._entries: dict[tuple[Source, str], Entry] = {}
        self._functions: dict[Entry, Any] = {}

    def module(self, source: Source) -> Any:
        """PyCUDA's cache ignores line numbers and has no lock, so each state of the sources gets its own folder."""
        with cache_slot("pycuda", *nvcc.cache_key(source, self._options, self._arch)) as folder:
            if source not in self._modules:
                self._modules[source] = self._compile(source, str(folder))
        return self._modules[source]

    def _compile(self, source: Source, cache: str) -> Any:
        target = nvcc.architecture(source, self._arch)
        try:
            if source.is_wrapped:  # its kernel's name is mangled, and SourceModule does not show the PTX that has it
                cubin, _ = nvcc.compile_offline(source, self._options, self._arch)
                self._wrapped_symbols[source] = nvcc.wrapped_symbol(cubin)
                return cuda.module_from_buffer(cubin.read_bytes())
            return SourceModule(
                source.text(),
                nvcc=nvcc.find_nvcc().program,
                options=nvcc.flags(self._options),
                no_extern_c=True,
                arch=f"compute_{target}",
                code=f"sm_{target}",
                cache_dir=cache,
            )
        except cuda.CompileError as error:
            parts = [part for part in (error.stderr, error.stdout) if part]
            text = "\n".join(part.decode(errors="replace") if isinstance(part, bytes) else part for part in parts)
            raise compile_failure(text or error.msg) from None
        except cuda.Error as error:
            raise CompileError(f"does not load: {error}") from None

    def entry(self, source: Source, name: str) -> Entry:
        if (source, name) not in self._entries:
            try:
                address, size = self.module(source).get_global(f"{source.symbol(name)}_launch")
            except cuda.LogicError:
                raise CompileError(f"{source.path.name} has no line LAUNCH({name}, ...)") from None
            declaration = bytearray(size)
            with driver_errors():
                cuda.memcpy_dtoh(declaration, address)
            self._entries[source, name] = declared_entry(source, name, bytes(declaration))
        return self._entries[source, name]

    def function(self, entry: Entry) -> Any:
        if entry not in self._functions:
            try:
                function = self._modules[entry.source].get_function(self._wrapped_symbols.get(entry.source, entry.name))
            except cuda.LogicError:
                raise CompileError(f'{entry.source.path.name} has no extern "C" kernel {entry.name}') from None
            if entry.shared_bytes:  # over 48 KB needs asking for
                function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, entry.shared_bytes)
            self._functions[entry] = function
        return self._functions[entry]
