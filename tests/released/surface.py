"""Describes what programs may rely on. Run as a program in a release's clone, this writes surface.json."""

import ast
import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import typer.main

import harness
from harness.cli.app import make_app

STORED = Path(__file__).with_name("surface.json")
PLAN_MODULES = ["harness.data." + name for name in ("plan", "problem", "device", "paths", "repack", "declaration")]


def commands():
    def described(parameter):
        default = None if parameter.default is None else str(parameter.default)
        return {"default": default, "switch": getattr(parameter, "is_flag", False), "repeats": parameter.multiple}

    return {
        name: {flag: described(parameter) for parameter in command.params for flag in parameter.opts if "-" in flag}
        for name, command in typer.main.get_command(make_app()).commands.items()
    }


def parameters(function):
    def spelled(parameter):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        return f"{parameter.kind.name} {parameter.name}{default}"

    return [spelled(parameter) for parameter in inspect.signature(function).parameters.values()]


def described(value):
    """A function's parameters; a class's too, with those of its methods; nothing of a constant."""
    if inspect.isfunction(inspect.unwrap(value)):
        return {"()": parameters(value)}
    if not inspect.isclass(value) or not value.__module__.startswith("harness"):
        return {}
    if issubclass(value, Exception):
        return {"exit_status": value.exit_status, **{base.__name__: {} for base in value.__mro__}}
    members = {name: member for name, member in inspect.getmembers(value) if not name.startswith("_")}
    members = {name: described(getattr(member, "__func__", member)) for name, member in members.items()}
    return members | ({"()": parameters(value)} if dataclasses.is_dataclass(value) else {})


def names_in(module, names):
    return {name: described(getattr(importlib.import_module(module), name)) for name in names}


def own_names(module):
    """Those that its text defines."""
    tree = ast.parse(inspect.getsource(importlib.import_module(module)))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [node.targets[0].id for node in tree.body if isinstance(node, ast.Assign)]
    return [name for name in names if not name.startswith("_")]


if __name__ == "__main__":
    modules = {"harness": harness.__all__, **{module: own_names(module) for module in PLAN_MODULES}}
    surface = {"commands": commands(), "modules": {name: names_in(name, names) for name, names in modules.items()}}
    STORED.write_text(json.dumps(surface, indent=1) + "\n")
