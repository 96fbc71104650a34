"""Commit e3bff22 is released. Its commands, flags, names and signatures may gain, and never lose or change."""

import json

import pytest

import harness
from tests.released import surface

STORED = json.loads(surface.STORED.read_text())


def losses(old, new, where=""):
    if isinstance(old, dict):
        return [loss for key in old for loss in (losses(old[key], new[key], f"{where} {key}") if key in new else [key])]
    if isinstance(old, list):  # parameters: more may follow, if they have defaults
        if old[-1:] == new[-1:] and old and old[-1].startswith("VAR_KEYWORD"):  # that one stays last
            old, new = old[:-1], new[:-1]
        return [] if new[: len(old)] == old and all("=" in added for added in new[len(old) :]) else [where]
    return [] if old == new else [where]


def test_the_comparison_notices_each_kind_of_loss():
    old = {"f": {"()": ["a", "b=1"]}, "--flag": {"default": "1"}}
    assert losses(old, {"f": {"()": ["a", "b=1", "c=2"]}, "--flag": {"default": "1"}, "more": {}}) == []
    assert len(losses(old, {"f": {"()": ["a", "b=1", "c"]}, "--flag": {"default": "2"}})) == 2
    assert len(losses(old, {"f": {"()": ["b=1", "a"]}})) == 2


def test_commands_and_flags():
    assert losses(STORED["commands"], surface.commands()) == []


@pytest.mark.parametrize("module", STORED["modules"])
def test_names_and_signatures(module):
    old = STORED["modules"][module]
    assert losses(old, surface.names_in(module, old)) == []


def test_all():
    assert set(STORED["modules"]["harness"]) <= set(harness.__all__)
