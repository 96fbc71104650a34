"""Finds a `<<<...>>>` in a function, and makes a program of the declarations that it depends on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.errors import SourceLine
from harness.frontends.cuda.program import Program
from harness.frontends.discovery.roles import SIZES, Binding, role_of_name
from harness.frontends.discovery.signature import Signature, signatures
from harness.kernels.planners import Role
from harness.toolchain.cpp_text import (
    DIRECTIVE,
    PARENTHESES,
    WORD,
    declarations,
    split_arguments,
    without_comments,
    without_directives,
)

_LAUNCH = re.compile(rf"\b(\w+)\s*(<(?!\s*<)[^;{{}}]*?>)?\s*<\s*<\s*<([^;]*?)>\s*>\s*>\s*({PARENTHESES})")
_DECLARATION = re.compile(r"\s*((?:(?:std::)?[A-Za-z_]\w*\s+)+)([A-Za-z_]\w*\s*(?:[=({,].*)?)", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"(\w+)(?:\.\w+)?\s*(?:[-+*/%|&]|<<|>>)?=(?!=)|(\w+)(?:\.\w+)?\s*(?:\+\+|--)|[(,]\s*&\s*(\w+)|>>\s*(\w+)\s*(?:>>|$)"
)
_CONTROL = re.compile(r"\s*(if|else|for|while|do|switch|case|return)\b")


class Unliftable(Exception):
    """The launch depends on more than declarations and the sizes."""


@dataclass(frozen=True)
class LaunchSite:
    function: Signature  # that it stands in
    kernel: str
    template_arguments: tuple[str, ...]
    configuration: tuple[str, ...]
    arguments: tuple[str, ...]
    before: str  # the function's body, up to it
    place: SourceLine


def launch_sites(program: Program) -> Iterator[LaunchSite]:
    """In the text as it is written, so that -D reaches its macros. Those that #if drops are left out."""
    live = {(function.name, launch[1]) for function in program.functions for launch in _LAUNCH.finditer(function.body)}
    for path, text in program.texts.items():
        code = without_directives(text)
        for function in signatures(code):
            for launch in _LAUNCH.finditer(function.body):
                if (function.name, launch[1]) in live:
                    parts = (
                        tuple(split_arguments(part)) for part in ((launch[2] or "")[1:-1], launch[3], launch[4][1:-1])
                    )
                    line = code.count("\n", 0, function.start + launch.start()) + 1
                    template, configuration, arguments = parts
                    before = function.body[1 : launch.start()]
                    yield LaunchSite(
                        function, launch[1], template, configuration, arguments, before, SourceLine(path, line)
                    )


@dataclass(frozen=True)
class _Statement:
    name: str  # that it declares or changes
    text: str  # empty if it cannot be lifted
    is_declaration: bool


def _parsed(text: str) -> Iterator[_Statement]:
    """A declaration of several names becomes one for each."""
    declared = None if _CONTROL.match(text) else _DECLARATION.fullmatch(text)
    if text.lstrip().startswith("typedef"):
        yield _Statement(WORD.findall(text)[-1], f"{text};", True)
    elif declared:
        kind = re.sub(r"\bstatic\b", "", declared[1].replace("constexpr", "const"))
        for declarator in split_arguments(declared[2], brackets="([{"):
            if name := WORD.match(declarator):
                yield _Statement(name[0], f"{kind} {declarator};", True)
    else:
        for change in _ASSIGNMENT.finditer(text):
            is_plain = not text[: change.start()].strip() and change[1]
            yield _Statement("".join(change.groups("")), f"{text};" if is_plain else "", False)


def _statements(code: str) -> list[_Statement]:
    """Those in scope at its end. What a block that has closed did to their names cannot be lifted."""
    scopes, start, depth = [list[_Statement]()], 0, 0
    for token in re.finditer(r"[;{}()]", code):
        mark, text = token[0], code[start : token.start()]
        opens_list = mark == "{" and re.search(r"[\w=]\s*$", text) and not re.search(r"\b(else|do|try)\s*$", text)
        if depth or mark == "(" or opens_list:
            depth += (mark in "({") - (mark in ")}")
            continue
        scopes[-1] += _parsed(text) if text.strip() else ()
        if mark == "{":
            scopes.append([])
        elif mark == "}" and len(scopes) > 1:
            closed = scopes.pop()
            own = {each.name for each in closed if each.is_declaration}
            scopes[-1] += [_Statement(each.name, "", False) for each in closed if each.name not in own]
        start = token.end()
    return [statement for scope in scopes for statement in scope]


def _file_scope(program: Program) -> tuple[list[_Statement], dict[str, str]]:
    """Its variables and types, and its host functions by name; macros are expanded in neither."""
    variables, functions = list[_Statement](), dict[str, str]()
    for text in reversed(program.texts.values()):
        code = without_directives(text)
        for found in declarations(code, 0, len(code)):
            if not found.is_function or re.match(
                r"\s*(const\s+|static\s+)*dim3\b[^{]*;", code[found.start : found.end]
            ):
                variables += _parsed(code[found.start : found.end - 1])
        for function in signatures(code):
            if not function.is_kernel and function.name != "main":
                functions[function.plain_name] = functions.get(function.plain_name, "") + function.head + function.body
    return variables, functions


def _directives(program: Program) -> str:
    lines = (line for text in reversed(program.texts.values()) for line in DIRECTIVE.findall(without_comments(text)))
    return "\n".join(line for line in lines if re.match(r"\s*#\s*(define|undef|if|el|endif)", line))


def _plain(argument: str) -> str:
    """Without a cast, and without spaces."""
    return re.sub(r"^\(\w+\)|^static_cast<\w+>\((.*)\)$", r"\1", "".join(argument.split()))


def size_variables(site: LaunchSite, binding: Binding) -> dict[str, Role]:
    """What the function passes for each size. A variable that it passes for two makes the product square."""
    if len(site.arguments) > len(binding.roles):
        raise Unliftable
    pairs = [
        (_plain(argument), role) for argument, role in zip(site.arguments, binding.roles, strict=False) if role in SIZES
    ]
    if not all(re.fullmatch(r"[A-Za-z_][\w.]*", name) for name, _ in pairs):
        raise Unliftable
    variables: dict[str, Role] = dict(pairs)
    if binding.sizes == {"N", "K"}:  # only the grid knows M
        names = dict.fromkeys(WORD.findall(site.function.head + site.before))
        variables |= {name: "M" for name in names if role_of_name(name, False) == "M" and name not in variables}
        variables |= {f"{name[:-2]}.y": "M" for name, role in pairs if role == "K" and name.endswith(".x")}
    return variables


def lifted_program(
    program: Program, site: LaunchSite, variables: Mapping[str, Role], constants: list[str]
) -> tuple[str, set[Role]]:
    """Its text, and the sizes that the launch depends on. It prints the values of `constants` too."""

    def with_sizes(text: str) -> str:
        for name, role in variables.items():
            text = re.sub(rf"(?<![\w.]){re.escape(name)}\b", f"ladder_{role}", text)
        return text

    grid, block, shared, *_ = (*map(with_sizes, site.configuration), "0", "0")
    call = f"ladder_print({grid}, {block}, {shared}, {{{', '.join(f'(long long)({each})' for each in constants)}}});"
    outer, functions = _file_scope(program)
    directives = _directives(program)
    redefined = "".join(
        f"#undef {name}\n#define {name} ladder_{role}\n" for name, role in variables.items() if WORD.fullmatch(name)
    )
    macros = {name: with_sizes(text) for name, text in re.findall(r"#\s*define\s+(\w+)((?:\\\n|.)*)", directives)}

    needed: set[str] = set()

    def need(text: str) -> None:
        for word in set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", text)) - needed:
            needed.add(word)
            need(macros.get(word, "") + " " + functions.get(word, ""))

    def kept(statements: list[_Statement]) -> list[str]:
        texts: list[str] = []
        for statement in reversed(statements):
            if statement.name in needed and statement.name not in (*variables, *declared):
                if not statement.text:
                    raise Unliftable
                texts.insert(0, with_sizes(statement.text))
                need(texts[0])
                declared.update([statement.name] if statement.is_declaration else [])
        return texts

    declared: set[str] = set()
    need(call)
    inner = kept(_statements(site.before))
    body = [*kept(outer), *inner, call]
    helpers = [text for name, text in functions.items() if name in needed]
    lines = [directives, *helpers, redefined, "int main(int, char** words) {", "ladder_read_sizes(words);", *body, "}"]
    return "\n".join(lines), {role for role in SIZES if f"ladder_{role}" in needed}


def local_names(site: LaunchSite) -> set[str]:
    """Those that mean nothing after the file."""
    parameters = (*(site.function.template or ()), *site.function.parameters)
    return {statement.name for statement in _statements(site.before)} | {parameter.name for parameter in parameters}
