"""Chooses the functions of a file that may be the product which its author runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness.errors import BadInput
from harness.frontends.cuda.lifting import LaunchSite, is_launched, launch_sites
from harness.frontends.cuda.program import Program
from harness.frontends.discovery.roles import Binding, parse_bind, spelled_bind
from harness.frontends.discovery.signature import Signature
from harness.kernels.flags import LaunchFlags
from harness.kernels.planners import Role
from harness.toolchain.cpp_text import split_arguments

ALL = "all"  # as --entry takes it
_CONTEST_ENTRIES = ("solve", "solution")  # of LeetGPU and Tensara
_CALLS_CUBLAS = re.compile(r"\bcublas\w*(gem[mv]|Gemm|Matmul)")
_NAMED_AS_REFERENCE = re.compile(
    r"cpu|host|(?<!p)ref|gold|serial|seq|(?<!c)omp|blas|expect|verif|valid|check|compar|test|print|init|rand|fill|alloc|free",
    re.IGNORECASE,
)
_TIMING_LOOP = re.compile(r"(?=.*\b(for|while)\s*\().*\b(cudaEventElapsedTime|chrono|gettimeofday|clock)\b", re.DOTALL)


@dataclass(frozen=True)
class Candidate:
    """A launcher, or a kernel with its launch site if the file launches it."""

    binding: Binding
    arguments: str = ""  # the template arguments, in angle brackets
    site: LaunchSite | None = None

    @property
    def function(self) -> Signature:
        return self.binding.function

    @property
    def label(self) -> str:
        return self.function.name + self.arguments

    def chosen_by(self, flags: LaunchFlags) -> LaunchFlags:
        """Return the flags that select it, with a guess for each parameter whose role is unknown."""
        picked = (
            replace(flags, entry=self.label)
            if self.function.is_kernel
            else replace(flags, entry=None, launcher=self.label)
        )
        return replace(picked, bind=spelled_bind(parse_bind(flags.bind) | (self.binding.guess() or {})))


def _launchers(program: Program, bound: Mapping[str, Role]) -> list[Candidate]:
    """Find the host functions that take the matrices and lead to a launch. A benchmark loop is not a launcher."""
    bindings = [
        Binding.of(function, bound) for function in program.functions if function.is_host and function.name != "main"
    ]
    usable = [each for each in bindings if each.guess() is not None and not _TIMING_LOOP.match(each.function.body)]
    launching = [each for each in usable if program.launches(each.function)]
    if not program.kernels:
        launching = [each for each in usable if _CALLS_CUBLAS.search(each.function.body)]
    return [Candidate(each, arguments) for each in launching for arguments in program.instances(each.function)]


def _idle_launchers(program: Program, bound: Mapping[str, Role]) -> list[Candidate]:
    """Find the host functions that take the place of a launcher, though their text shows no launch.

    Recording tells whether one is a stub, computes on the CPU, or launches by some other way.
    """
    bindings = (Binding.of(function, bound) for function in program.functions if function.is_host)
    return [
        Candidate(each, arguments)
        for each in bindings
        if each.is_complete and not program.launches(each.function) and _may_write_c(each)
        if not (_NAMED_AS_REFERENCE.search(each.function.name) or _CALLS_CUBLAS.search(each.function.body))
        for arguments in program.instances(each.function)
    ]


def _may_write_c(binding: Binding) -> bool:
    types = (each.type for each, role in zip(binding.function.parameters, binding.roles, strict=True) if role == "C")
    return not any(re.search(r"\bconst\b.*\*", each) for each in types)


def _outermost(program: Program, launchers: list[Candidate]) -> list[Candidate]:
    """Prefer a wrapper to the one launcher that it calls, but drop one that must be told which launcher to call."""
    if contest := [each for each in launchers if each.function.name in _CONTEST_ENTRIES]:
        return contest
    kept = list(launchers)
    for outer in launchers:
        called = program.reached(outer.function)[1:]
        inner = [each for each in launchers if each.function in called]
        if not outer.binding.is_complete and any(each.binding.is_complete for each in inner):
            dropped = [outer]
        else:
            dropped = inner if len({each.function for each in inner}) == 1 else []
        kept = [each for each in kept if each not in dropped]
    return kept or launchers


def _kernels(
    program: Program, functions: list[Signature], bound: Mapping[str, Role], arguments: str
) -> list[Candidate]:
    """Make a candidate of each kernel. If the user gives template arguments, the file launches another instance."""
    sites = [] if arguments else list(launch_sites(program))
    bindings = [Binding.of(function, bound) for function in functions]
    by_name = {each.function.name: each for each in reversed(bindings)}  # of overloads, the first or a complete one
    by_name |= {each.function.name: each for each in bindings if each.is_complete}
    chosen = (by_name[name] for name in dict.fromkeys(function.name for function in functions))
    return [
        Candidate(each, arguments, next((site for site in sites if each.function.is_named(site.kernel)), None))
        for each in chosen
    ]


def _named(program: Program, flags: LaunchFlags, bound: Mapping[str, Role]) -> list[Candidate]:
    name = flags.launcher or flags.entry or ""
    plain, *rest = name.strip().partition("<")
    plain, arguments = plain.strip(), "".join(rest)
    kernels = [] if flags.launcher else [each for each in program.kernels if each.is_named(name)]
    hosts = (
        [] if flags.replaces_launch else [each for each in program.functions if each.is_host and each.is_named(name)]
    )
    if kernels:
        launchers = [] if arguments or flags.replaces_launch else _launchers(program, bound)
        own = [each for each in launchers if set(kernels) & set(program.reached(each.function))]
        narrowest = min((_kernel_count(program, each) for each in own), default=0)
        own = _outermost(program, [each for each in own if _kernel_count(program, each) == narrowest])
        return own or _kernels(program, kernels, bound, arguments)
    if hosts and plain != "main":
        count = len(split_arguments(arguments[1:-1]))
        fitting = [each for each in hosts if arguments and len(each.open_parameters) <= count] or hosts
        found = [
            Candidate(Binding.of(host, bound), each)
            for host in fitting
            for each in ([arguments] if arguments else program.instances(host) or [""])
        ]
        # Flags cannot tell overloads apart, so keep the one whose roles need no guess.
        return list({each.label: each for each in sorted(found, key=lambda each: each.binding.is_complete)}.values())
    kind, known = (
        ("launcher", [each.function for each in _launchers(program, bound)])
        if flags.launcher
        else ("kernel", program.kernels)
    )
    names = ", ".join(dict.fromkeys(each.name for each in known)) or "none"
    raise BadInput(f"{program.path.name} has no {kind} named '{plain}'; it has {names}")


def _kernel_count(program: Program, launcher: Candidate) -> int:
    return sum(each.is_kernel for each in program.reached(launcher.function))


def candidates(program: Program, flags: LaunchFlags) -> list[Candidate]:
    """Return what the file launches, or its kernels if it launches nothing. `--entry all` gives both."""
    bound = parse_bind(flags.bind)
    names = {parameter.name for function in program.functions for parameter in function.parameters}
    if unknown := [name for name in bound if name not in names]:
        raise BadInput(f"--bind: no function of {program.path.name} has a parameter named {unknown[0]}")
    if flags.launcher or flags.entry not in (None, ALL):
        return _named(program, flags, bound)
    launchers = [] if flags.replaces_launch else _outermost(program, _launchers(program, bound))
    if not (launchers or program.kernels):
        raise BadInput(f"{program.path.name} defines {program.NO_KERNEL}")
    reached = {function for launcher in launchers for function in program.reached(launcher.function)}
    others = _kernels(program, [each for each in program.kernels if each not in reached], bound, "")
    products = [each for each in others if each.binding.is_complete] or [
        each for each in others if each.binding.guess()
    ]
    launched = launchers + [each for each in products if each.site and not flags.replaces_launch]
    if not flags.replaces_launch:
        idle = _idle_launchers(program, bound)
        if contest := [each for each in idle if each.function.name in _CONTEST_ENTRIES]:
            launchers = contest
        elif not launchers and not any(is_launched(program, each.function) for each in products or others):
            launched = launchers = _outermost(program, idle)
        elif not launched:  # the launch may be in a class, which a function that computes nothing itself may call
            launched = launchers = _outermost(program, [each for each in idle if "[" not in each.function.body])
    if flags.entry == ALL:
        return launchers + products or others[:1]
    is_contest = any(each.function.name in _CONTEST_ENTRIES for each in launchers)
    return launchers if is_contest else launched or products or others[:1]
