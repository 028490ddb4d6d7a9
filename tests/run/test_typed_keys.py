"""The typed keywords of each experiment's function are the keys of its config, and mypy holds callers to them."""

import inspect
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pytest

import hcs_torch
from hcs_torch.experiments import EXPERIMENTS


def declared(name):
    """The annotation of every argument of an experiment's function, its keywords included."""
    annotations = dict(inspect.get_annotations(getattr(hcs_torch, name)))
    del annotations["return"]
    (keys,) = get_args(annotations.pop("settings"))
    return annotations | keys.__annotations__


def choices(kind):
    if get_origin(kind) is Literal:
        return set(get_args(kind))
    return {choice for part in get_args(kind) for choice in choices(part)}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_keywords_are_the_configs_keys(name):
    typed, options = declared(name), get_type_hints(EXPERIMENTS[name])
    assert typed.keys() == {key.name for key in fields(EXPERIMENTS[name])}
    assert [key for key, kind in typed.items() if kind is Any] == []
    for key, kind in typed.items():
        if choices(options[key]):
            assert choices(kind) == choices(options[key]), key
