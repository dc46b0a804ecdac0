"""Validate the docstring of every public object, or of those whose name contains an argument."""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from numpydoc.docscrape import NumpyDocString, get_doc_object
from numpydoc.validate import Validator, validate

import lambdafair

# The extended summary and See Also are optional. RT02 forbids naming a single return value,
# which is scikit-learn's convention.
IGNORED_CHECKS = {"ES01", "SA01", "RT02"}
PROPERTY_TYPES = (property, functools.cached_property)


class ObjectValidator(Validator):
    # numpydoc looks for a class's source in the file of its __module__, which may be another.
    source_file_def_line = None

    def __init__(self, obj_name: Any) -> None:
        super().__init__(get_doc_object(obj_name))


def iter_public_objects(module: ModuleType = lambdafair) -> Iterator[tuple[str, Any]]:
    """Yield the public path and the object of each class, function, method and property."""
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from iter_public_objects(value)
        else:
            yield path, value
            if inspect.isclass(value):
                yield from iter_public_members(path, value)


def iter_public_members(path: str, cls: type) -> Iterator[tuple[str, Any]]:
    for name, member in inspect.getmembers_static(cls):
        if name.startswith("_") and name != "__call__":
            continue
        if isinstance(member, PROPERTY_TYPES):
            if is_library_object(member.fget if isinstance(member, property) else member.func):
                yield f"{path}.{name}", member
        elif inspect.isroutine(member):
            # getattr resolves descriptors, such as classmethod and scikit-learn's available_if.
            function = getattr(cls, name)
            if is_library_object(function):
                yield f"{path}.{name}", getattr(function, "__func__", function)


def is_library_object(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").split(".")[0] == "lambdafair"


def find_errors(value: Any) -> Iterator[str]:
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    if isinstance(value, PROPERTY_TYPES) or (is_exception and "__init__" not in vars(value)):
        if not value.__doc__:
            yield "no summary"
        return
    try:
        parameters = inspect.signature(value).parameters
    except NameError as error:
        yield f"inspect.signature fails ({error}): quote the annotation"
        return
    sections = NumpyDocString(inspect.cleandoc(value.__doc__ or ""))
    ignored = IGNORED_CHECKS
    if inspect.isclass(value):
        # Users do not construct result classes, whose fields are listed under Attributes alone.
        if not sections["Parameters"] and not hasattr(value, "fit"):
            ignored = ignored | {"PR01"}
        yield from find_attribute_errors(value, sections)
    for code, message in validate(value, ObjectValidator)["errors"]:
        if code not in ignored:
            yield f"{code} {message}"
    for names, type_text, _ in sections["Parameters"]:
        for name in parameters.keys() & names.split(", "):
            default = parameters[name].default
            expected = None if default is inspect.Parameter.empty else repr(default)
            match = re.search(r"default=(.+)$", type_text)
            actual = match and match[1].replace('"', "'")
            is_literal = isinstance(default, int | float | str | tuple | None)
            if actual != expected and (is_literal or not (actual and expected)):
                yield f"{name} must document " + (
                    f"default={expected}" if expected else "no default"
                )


def find_attribute_errors(cls: type, sections: NumpyDocString) -> Iterator[str]:
    entries = sections["Parameters"] + sections["Attributes"]
    documented = {name for entry in entries for name in entry.name.split(", ")}
    fields = getattr(cls, "_fields", [])
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls)]
    if missing := [name for name in fields if name[0] != "_" and name not in documented]:
        yield f"attributes {missing} are not documented"
    elif not sections["Attributes"] and (hasattr(cls, "fit") or not sections["Parameters"]):
        yield "no Attributes section"


if __name__ == "__main__":
    errors = [
        f"{path}: {error}"
        for path, value in iter_public_objects()
        if any(pattern in path for pattern in sys.argv[1:] or [""])
        for error in find_errors(value)
    ]
    sys.exit("\n".join(errors) or None)
