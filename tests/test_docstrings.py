"""Each public callable documents its parameters and its result. ruff checks the format."""

import annotationlib
import inspect
import re

import pytest

import tnet

MODULES = [tnet, tnet.curves, tnet.learn, tnet.patterns, tnet.sweeping]


def list_public_callables():
    """The exported functions and classes, and the methods that tnet defines on those classes."""
    exported = [getattr(module, name) for module in MODULES for name in module.__all__]
    classes = [value for value in exported if inspect.isclass(value)]
    methods = [
        member
        for cls in classes
        for name, member in inspect.getmembers(cls, callable)
        if not name.startswith("_") and (getattr(member, "__module__", "") or "").startswith("tnet")
    ]
    functions = [value for value in exported if inspect.isfunction(value)]
    return {value.__qualname__: value for value in [*functions, *classes, *methods]}


def find_section(docstring, title):
    match = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.DOTALL | re.M)
    return match and match[1]


def list_documented_names(section):
    headings = re.findall(r"^([*\w][*\w, ]*?)(?: :.*)?$", section or "", re.MULTILINE)
    return {name.lstrip("*") for heading in headings for name in heading.split(", ")}


CALLABLES = list_public_callables()
FUNCTIONS = {name: value for name, value in CALLABLES.items() if inspect.isroutine(value)}
RECORDS = {name: value for name, value in CALLABLES.items() if hasattr(value, "_fields")}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_parameter_and_its_result(name):
    docstring = inspect.getdoc(FUNCTIONS[name]) or ""
    signature = inspect.signature(FUNCTIONS[name], annotation_format=annotationlib.Format.STRING)
    parameters = set(signature.parameters) - {"self"}
    assert list_documented_names(find_section(docstring, "Parameters")) == parameters
    if signature.return_annotation != "None":
        assert find_section(docstring, "Returns") or find_section(docstring, "Yields")


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_documents_each_field(name):
    section = find_section(inspect.getdoc(RECORDS[name]), "Attributes")
    assert list_documented_names(section) == set(RECORDS[name]._fields)
