"""A keyword that is declared but that no options object takes would be ignored without a word."""

import inspect
from dataclasses import fields

import numpy as np
import pytest

import ctlung
from ctlung.cli.options import Loading, Marks
from ctlung.inputs.options import MarkKeywords, MarkOptions, given, names_in
from ctlung.io.options import LoadKeywords, LoadOptions


def defaults(kind):
    return {field.name: field.default for field in fields(kind)}


@pytest.mark.parametrize(
    ("options", "keywords", "group"),
    [(LoadOptions, LoadKeywords, Loading), (MarkOptions, MarkKeywords, Marks)],
)
def test_the_keywords_the_object_and_the_commands_group_agree(options, keywords, group):
    assert defaults(options) == defaults(group)
    assert set(defaults(options)) == set(keywords.__annotations__)


def test_every_keyword_of_the_loader_is_a_loading_option():
    parameters = inspect.signature(ctlung.load_scan).parameters.values()
    assert {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY} == defaults(LoadOptions)


def test_only_what_differs_from_the_default_is_given():
    assert given(LoadOptions(None, False)) == {}
    assert list(given(LoadOptions(np.array([1, 0]), True))) == ["rescale", "bridge_gaps"]


@pytest.mark.parametrize("text", ["a, b,a,", ["a,b", " b"], np.array(["a", "b"])])
def test_names_come_as_a_list_or_with_commas(text):
    assert names_in(text) == ("a", "b")
