"""Finds a candidate's launch: by recording its launcher, by lifting its launch, from flags, or by trial."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.errors import BadInput, CompileError, Hang, LadderError, MissingHeader, Unavailable
from harness.frontends.cuda.candidates import Candidate
from harness.frontends.cuda.companions import companions
from harness.frontends.cuda.element_types import element_types
from harness.frontends.cuda.lifted import Lifted, evaluated
from harness.frontends.cuda.lifting import (
    LaunchSite,
    Unliftable,
    as_passed,
    host_pointer,
    is_bare,
    is_launched,
    launch_sites,
    lifted_program,
    local_names,
    size_variables,
)
from harness.frontends.cuda.paths import is_idle
from harness.frontends.cuda.program import Program
from harness.frontends.cuda.recorded import Recorded
from harness.frontends.cuda.recorder import can_record
from harness.frontends.cuda.survey import surveyed
from harness.frontends.discovery.roles import SIZES, Binding, spelled_bind
from harness.frontends.discovery.trial import SIDE, find_launch, right_layout
from harness.frontends.discovery.wrapped import Wrapped
from harness.kernels.flags import Geometry, LaunchFlags
from harness.kernels.kernel import Kernel
from harness.kernels.planners import Planner, Refused, Role
from harness.model.problem import AXES
from harness.model.supported import SupportedProblems, parse_layout
from harness.model.target import Target
from harness.run.worker import Worker
from harness.toolchain.cpp_text import WORD

FLAGS_EXPLAINED = (
    "--block is the threads per block; --tile is the part of C that one block computes; --row-axis is the\n"
    "grid axis that walks its rows (default y). Values may use the file's macros and global constants."
)


class NeedsInstance(BadInput):
    """The kernel is a template that nothing in its file instantiates."""


class NeedsFlags(BadInput):
    """The user must add flags. The caller prints one command per choice after the message."""

    def __init__(self, message: str, *choices: LaunchFlags) -> None:
        super().__init__(message)
        self.choices = choices


class NoVerdict(Exception):
    """The file has a launch of its own, which cannot be followed. The flags in `alone` check just the kernel."""

    def __init__(self, reason: str, kernel: Kernel, alone: Sequence[LaunchFlags], cause: LadderError | None) -> None:
        super().__init__(reason)
        self.kernel, self.alone, self.cause = kernel, alone, cause


@dataclass(frozen=True)
class Launches:
    program: Program
    file: Kernel  # as its front end opened it, with the user's flags and macros

    def _kernel(self, binding: Binding, arguments: str, planner: Planner) -> Kernel:
        roles, layout = binding.roles, self.file.flags.layout
        dtypes = element_types(self.program, binding, arguments)
        supported = SupportedProblems(
            square=len(binding.sizes) == 1,
            has_alpha="alpha" in roles,
            has_beta="beta" in roles,
            dtypes=dtypes,
            transposed=parse_layout(layout) if layout else (False, False, False),
            leading="".join(name for name in "ABC" if f"ld{name.lower()}" in roles),
        )
        uses_tensor_cores = self.program.uses_tensor_cores(binding.function)
        return replace(
            self.file,
            planner=planner,
            op=binding.op,
            takes_strides=False,
            supported=supported,
            dtypes=dtypes[:1],
            is_portable=False,
            tensor_cores=self.file.tensor_cores or uses_tensor_cores,
            ceiling="" if uses_tensor_cores and not self.file.tensor_cores else self.file.ceiling,
        )

    def _wrapped(self, binding: Binding, arguments: str, geometry: Geometry, unchecked: str = "") -> Wrapped:
        geometry = replace(geometry, entry=binding.function.instance(arguments))
        planner = Wrapped(binding.function.plain_name, binding.roles, geometry, binding.names, unchecked=unchecked)
        return self.program.wrapper(binding.function, planner)

    def _recorded(self, launcher: Candidate) -> Kernel:
        binding, function, program = launcher.binding, launcher.function, self.program
        planner = Recorded(
            function.instance(launcher.arguments),
            binding.roles,
            binding.names,
            tuple(role for role, each in zip(binding.roles, function.parameters, strict=True) if each.is_pointer),
            program.options,
            sum(each.name == function.name for each in program.functions) > 1,
            tuple(companions(program, function).items()),
            program.constants(function),
        )
        kernel = self._kernel(binding, launcher.arguments, planner)
        try:
            host_code = " ".join(each.body for each in program.reached(function) if each.is_host)
            if is_idle(kernel, program.launches(function), bool(re.search(r"\breturn\b", host_code))):
                kernel = replace(kernel, planner=replace(planner, idle_at=program.place_of(function)))
            return surveyed(kernel)
        except Hang as error:
            return replace(kernel, planner=Refused(error))
        except (CompileError, Unavailable) as error:
            return self._unrecorded(launcher, kernel, error)

    def _called_kernels(self, launcher: Candidate) -> Iterator[tuple[Binding, LaunchSite | None]]:
        """Yield the products that a launcher may launch. Their parameters have the roles of what it passes to them."""
        own = dict(zip(launcher.binding.names, launcher.binding.named, strict=True))
        sites = [site for site in launch_sites(self.program) if site.function.name == launcher.function.name]
        reached = [each for each in self.program.reached(launcher.function) if each.is_kernel]
        for kernel in reached or self.program.kernels:
            binding = Binding.of(kernel, {})
            site = next((site for site in sites if kernel.is_named(site.kernel)), None)
            passed = [
                *(own.get(each.strip()) for each in (site.arguments if site else ())),
                *[None] * len(binding.named),
            ]
            binding = replace(binding, named=tuple(new or old for new, old in zip(passed, binding.named, strict=False)))
            if binding.is_complete:
                yield binding, site if len(reached) == len(sites) == 1 else None

    def _unrecorded(self, launcher: Candidate, kernel: Kernel, error: CompileError | Unavailable) -> Kernel:
        """Lift the launch where nothing can be recorded, if it is all that the launcher does. Else give no verdict."""
        called = list(self._called_kernels(launcher))
        for binding, site in called:
            if site and is_bare(site) and not can_record():
                own = zip(launcher.binding.names, launcher.binding.named, strict=True)
                sizes = {name: role for name, role in own if role in SIZES and "n" in AXES[binding.op]}
                with suppress(BadInput):
                    if lifted := self._lifted(binding, site, sizes):
                        return lifted
        is_our_gap = isinstance(error, Unavailable | MissingHeader) or launcher.binding.takes_tensors
        try:
            alone = [flags for binding, _ in called[:1] for flags in self._alone(binding)]
        except CompileError:
            alone = []
        if not (alone or is_our_gap):  # the fault may well be in the kernel
            return replace(kernel, planner=Refused(error))
        reason = f"its launcher, {launcher.label}, was not checked: {error}"
        raise NoVerdict(reason, kernel, alone, error)

    def _alone(self, binding: Binding) -> list[LaunchFlags]:
        """Find the flags that check a kernel without its file's host code. Raise CompileError if none can."""
        function, flags = binding.function, self.file.flags
        changed = zip(binding.names, binding.named, Binding.of(function, {}).named, strict=True)
        bind = spelled_bind({name: role for name, role, usual in changed if role is not None and role != usual})
        arguments = [*self.program.instances(function), ""][0]
        guess = replace(flags, launcher=None, entry=function.name + arguments, bind=bind)
        with suppress(BadInput):
            planner = self._by_trial(binding, arguments, "").planner
            if isinstance(planner, Wrapped):
                return [replace(guess, **replace(planner.geometry, entry=None).given())]
            if isinstance(planner, Refused) and isinstance(planner.error, CompileError):
                raise planner.error
        if function.open_parameters and not arguments:
            guess = replace(guess, entry=f"{function.name}<{','.join(each.name for each in function.open_parameters)}>")
        return [replace(guess, block="16,16", tile="16,16" if "n" in AXES[binding.op] else "16")]

    def _lifted(self, binding: Binding, site: LaunchSite, known: Mapping[str, Role]) -> Kernel | None:
        """Lift a launch out of its function. `known` gives the roles of the sizes that this function takes."""
        local, ccbin = local_names(site), self.program.options.ccbin
        constants = [each for each in site.template_arguments if local & set(WORD.findall(each))]
        try:
            variables = {**size_variables(site, binding), **known}
            text, depends_on = lifted_program(self.program, site, variables, constants)
            values = dict(
                zip(constants, evaluated(text, self.file.params, self.file.usual_problem, ccbin)[7:], strict=True)
            )
        except (Unliftable, CompileError, Unavailable):
            return None
        is_square = len(set(variables.values())) < len(AXES[binding.op])
        if len(depends_on) < (1 if is_square else len(AXES[binding.op]) - 1):
            return None  # its grid is for fixed sizes. One that follows the wrong sizes is lifted, and judged
        written = [str(values.get(each, each)) for each in site.template_arguments]
        written += ["float" for each in binding.function.open_parameters[len(written) :] if each.is_type]
        arguments = f"<{','.join(written)}>" if written else ""
        wrapped, opts_in = self._wrapped(binding, arguments, Geometry()), "MaxDynamicShared" in self.program.code
        has_bounds = "__launch_bounds__" in binding.function.head
        planner = Lifted(
            wrapped,
            text,
            site.function.name,
            site.place,
            self.program.options,
            opts_in,
            has_bounds,
            host_pointer(site, binding),
        )
        kernel = self._kernel(binding, arguments, planner)
        kernel = surveyed(replace(kernel, supported=replace(kernel.supported, square=is_square)))
        return kernel if self._stands_alone(site) or self._is_right(kernel) else None

    def _stands_alone(self, site: LaunchSite) -> bool:
        """Tell whether the launch needs nothing that another kernel or a copy to constant memory may prepare."""
        others = {each.kernel for each in launch_sites(self.program) if each.function == site.function} - {site.kernel}
        helpers = [
            each for each in self.program.kernels if each.plain_name in others and not Binding.of(each, {}).is_complete
        ]
        return not helpers and "cudaMemcpyToSymbol" not in site.function.body

    def _is_right(self, kernel: Kernel) -> bool:
        with suppress(CompileError, Unavailable), Worker(Target("emulator", options=self.program.options)) as worker:
            return right_layout(worker, kernel, SIDE) is not None
        return False

    def _by_trial(self, binding: Binding, arguments: str, unchecked: str) -> Kernel:
        function, flags = binding.function, self.file.flags
        if function.open_parameters and not arguments:
            instances = self.program.instances(function)
            if len(instances) > 1:
                choices = (replace(flags, entry=function.name + each) for each in instances)
                raise NeedsFlags(f"{function.name} is a template with several instances", *choices)
            if not instances:
                names = ",".join(each.name for each in function.open_parameters)
                raise NeedsInstance(
                    f"{function.name} is a template, and needs --entry '{function.name}<{names}>' with values"
                )
            (arguments,) = instances
        wrapped = self._wrapped(binding, arguments, flags.geometry, unchecked)
        kernel = self._kernel(binding, arguments, wrapped)
        if flags.block and (flags.tile or flags.grid):
            block = re.sub(r"^([^,]*,[^,]*),\s*1\s*$", r"\1", flags.block)  # as in dim3(16, 16, 1)
            return replace(kernel, planner=replace(wrapped, geometry=replace(wrapped.geometry, block=block)))
        try:
            found = find_launch(
                kernel,
                wrapped,
                " ".join(each.head + each.body for each in self.program.reached(function)),
                self.program.options,
            )
        except CompileError as error:
            return replace(kernel, planner=Refused(error))
        except Unavailable as reason:
            return replace(kernel, planner=Refused(Unavailable(f"its launch cannot be found by trial: {reason}")))
        if found is None:
            raise BadInput(
                f"no launch of {function.name} was found: it is right with none of the usual ones. "
                f"Give its launch with --block, and --tile or --grid.\n{FLAGS_EXPLAINED}"
            )
        if not found.is_clean:
            message = f"{function.name} has a fault with every launch that was tried. If this is its own, run"
            raise NeedsFlags(
                message, replace(flags, **replace(found.geometry, entry=function.name + arguments).given())
            )
        return replace(kernel, planner=replace(wrapped, geometry=found.geometry, is_found=True))

    def of(self, candidate: Candidate) -> Kernel:
        binding, flags, site = candidate.binding, self.file.flags, candidate.site
        if not binding.is_complete:
            if binding.guess():
                raise NeedsFlags(f"{binding.complaint()}. A guess", candidate.chosen_by(flags))
            raise BadInput(binding.complaint())
        if flags.tile and "n" in AXES[binding.op] and "," not in flags.tile:
            raise BadInput(f"--tile takes ROWS,COLS, not '{flags.tile}'")
        if not candidate.function.is_kernel:
            return self._recorded(candidate)
        if (
            site
            and not flags.replaces_launch
            and (lifted := self._lifted(binding if flags.bind else as_passed(site, binding), site, {}))
        ):
            return lifted
        if not is_launched(self.program, candidate.function):
            return self._by_trial(binding, candidate.arguments, "")
        if flags.replaces_launch or candidate.arguments:
            why = "the flags replace it" if flags.replaces_launch else "--entry chooses the template's arguments"
            return self._by_trial(binding, candidate.arguments, f"the file's own launch was not checked: {why}")
        kernel = self._kernel(binding, "", Planner())
        try:
            alone = self._alone(binding)
        except CompileError as error:
            return replace(kernel, planner=Refused(error))
        where = f" at {site.place.path.name}:{site.place.number}" if site else ""
        reason = f"its launch{where} was not checked: it cannot be lifted out as a function of the sizes alone"
        raise NoVerdict(reason, kernel, alone, None)
