"""Finds the kernels of a file that declares no launch. If the user must choose, the error lists the commands."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from harness.errors import BadInput, CompileError, MissingHeader, Unavailable
from harness.frontends.cuda.candidates import ALL, Candidate, candidates
from harness.frontends.cuda.launches import Launches, NeedsFlags, NeedsInstance, NoVerdict
from harness.frontends.cuda.program import Program
from harness.kernels.flags import LaunchFlags, command_words
from harness.kernels.kernel import Kernel
from harness.kernels.planners import Refused
from harness.model.source import PTX_SUFFIX, CompilerOptions
from harness.system.paths import as_argument
from harness.system.threads import in_parallel
from harness.toolchain.cpp_parser import Parameter
from harness.toolchain.include_folders import nearby_folders
from harness.toolchain.sources import own_texts

MOST_NEIGHBOURS = 50  # files that are read in search of one that includes a header
# Template arguments that often go together, by the end of a parameter's name.
_USUAL_ARGUMENTS = (
    {"BM": 128, "BN": 128, "BK": 8, "TM": 8, "TN": 8, "": 32},
    {"BM": 64, "BN": 64, "BK": 8, "TM": 8, "TN": 8, "": 16},
)


def _usual_argument(parameter: Parameter, values: dict[str, int]) -> str:
    short = (
        "".join(word[0] for word in parameter.name.upper().split("_") if word)
        if "_" in parameter.name
        else parameter.name.upper()
    )
    return "float" if parameter.is_type else str(values.get(short, values[""]))


class UserFile:
    def __init__(
        self, file: Kernel, options: CompilerOptions, command: str, *, reader: type[Program] = Program
    ) -> None:
        assert file.path is not None
        self.file, self.options, self.command = file, options, command
        self.program = reader(file.path, file.params, options)

    def line(self, flags: LaunchFlags) -> str:
        return shlex.join(
            command_words(self.command, as_argument(self.program.path), flags, self.file.params, self.options)
        )

    def _with_folders(self, message: str, flags: LaunchFlags) -> str:
        """Add to the message a command that finds the missing headers, if they are near the file."""
        if not (folders := nearby_folders(self.program.path, self.options)):
            return message
        options = replace(self.options, include_folders=(*self.options.include_folders, *folders))
        line = UserFile(self.file, options, self.command).line(flags)
        return _listing(f"{message}\nWith the headers that lie near it", [line])

    def _includers(self) -> Iterator["UserFile"]:
        """Yield the programs that include this header, from its folder and the two above."""
        path = self.program.path
        nearby = (each for folder in path.parents[:3] for each in sorted(folder.glob("*.cu")) if each != path)
        for other in itertools.islice(nearby, MOST_NEIGHBOURS) if path.suffix not in (".cu", PTX_SUFFIX) else ():
            with suppress(OSError):
                if path in own_texts(other, self.options):
                    yield UserFile(replace(self.file, path=other), self.options, self.command)

    def _through_includers(self, candidate: Candidate) -> list[str]:
        lines = []
        for other in self._includers():
            flags = replace(self.file.flags, launcher=None, entry=candidate.function.name)
            with suppress(BadInput):
                found = [each for each in candidates(other.program, flags) if each.site or not each.function.is_kernel]
                lines += [other.line(each.chosen_by(flags)) for each in found]
        return lines

    def _with_usual_arguments(self, candidate: Candidate) -> list[str]:
        """Propose a command with common template arguments, if a launch is found with them."""
        for values in _USUAL_ARGUMENTS:
            arguments = ",".join(_usual_argument(each, values) for each in candidate.function.open_parameters)
            guess = replace(candidate, arguments=f"<{arguments}>", site=None)
            with suppress(BadInput, NoVerdict):
                if Launches(self.program, self.file).of(guess).planner.origin().kind == "trial":
                    return [self.line(guess.chosen_by(self.file.flags))]
        return []

    def lines_for(self, candidate: Candidate) -> list[str]:
        function = candidate.function
        if function.is_kernel and not (candidate.site or candidate.arguments or self.program.instances(function)):
            return self._through_includers(candidate) or self._with_usual_arguments(candidate)
        return [self.line(candidate.chosen_by(self.file.flags))]

    def _without_verdict(self, candidate: Candidate, lack: NoVerdict) -> Kernel:
        if isinstance(lack.cause, CompileError) and self._through_includers(candidate):
            return replace(lack.kernel, planner=Refused(lack.cause))
        reason = str(lack)
        if isinstance(lack.cause, MissingHeader):
            reason = self._with_folders(reason, lack.kernel.flags)
        if lack.alone:
            reason = _listing(f"{reason}\nTo check the kernel alone", [*map(self.line, lack.alone)])
        return replace(lack.kernel, planner=Refused(Unavailable(reason)))

    def kernel(self, candidate: Candidate, file: Kernel) -> Kernel:
        try:
            kernel = Launches(self.program, file).of(candidate)
        except NoVerdict as lack:
            kernel = self._without_verdict(candidate, lack)
        except NeedsFlags as lack:
            raise BadInput(_listing(str(lack), [*map(self.line, lack.choices)])) from None
        except NeedsInstance as lack:
            lines = self.lines_for(replace(candidate, site=None))
            raise BadInput(_listing(f"{lack}. Or run", lines) if lines else str(lack)) from None
        if (
            isinstance(kernel.planner, Refused)
            and isinstance(kernel.planner.error, CompileError)
            and (lines := self._through_includers(candidate))
        ):
            raise BadInput(
                _listing(f"{self.program.path.name} does not compile by itself. Through a file that includes it", lines)
            )
        if isinstance(kernel.planner, Refused) and isinstance(kernel.planner.error, MissingHeader):
            return replace(
                kernel, planner=Refused(MissingHeader(self._with_folders(str(kernel.planner.error), file.flags)))
            )
        return kernel

    def _one_of_all(self, candidate: Candidate) -> Kernel:
        flags = replace(candidate.chosen_by(self.file.flags), bind=self.file.flags.bind)
        file = replace(self.file, name=f"{self.file.name}:{candidate.label}", flags=flags)
        try:
            return self.kernel(candidate, file)
        except BadInput as reason:
            return replace(file, planner=Refused(Unavailable(str(reason))))

    def kernels(self) -> list[Kernel]:
        try:
            found = candidates(self.program, self.file.flags)
        except BadInput as lack:
            raise BadInput(self._with_folders(str(lack), self.file.flags)) from None
        if self.file.flags.entry == ALL:
            return in_parallel(self._one_of_all, found)
        if len(found) > 1:
            lines = [line for each in found for line in self.lines_for(each)]
            every = self.line(replace(self.file.flags, entry=ALL, launcher=None))
            raise BadInput(
                _listing(f"{self.program.path.name} has several kernels. Choose one, or all", [*lines, every])
            )
        return [self.kernel(found[0], self.file)]


def _listing(message: str, lines: Sequence[str]) -> str:
    return f"{message}:" + "".join(f"\n    {line}" for line in dict.fromkeys(lines))
