"""Write docs/api.md from the public API's signatures and docstrings.

    python scripts/api_reference.py

Annotations and docstrings are read from the source, because what Python reports for them depends
on its version.
"""

import ast
import inspect
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, get_args, is_typeddict

import dactylo
from dactylo.options import options_of
from dactylo.sklearn import TextClassifier

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
LINE_LENGTH = 100

INTRODUCTION = """\
<!-- Written by scripts/api_reference.py. To change this page, edit the docstrings and run it. -->

# Python API

This page covers all that is public: the names in `dactylo.__all__`, and
[`dactylo.sklearn.TextClassifier`](#textclassifier). `**options: Group` in a signature stands for
that [group's keywords](#shared-keywords), which are `None` unless a default is given.

A command's flags are keywords here, such as `valid_share=0.2`. `--from` is `from_model`, `--with`
is `with_model`, and `compare` takes its list as `backbones`. A mistake raises
[`DactyloError`](#dactyloerror), whose message names the argument. Notes go to the logger named
`dactylo`."""


def groups_taken_by(thing: Any) -> Iterator[type]:
    """Yield the groups of keywords that a function, or a class's public methods, unpack."""
    members = vars(thing) if inspect.isclass(thing) else {thing.__name__: thing}
    for name, function in members.items():
        if inspect.isfunction(function) and not name.startswith("_"):
            for each in inspect.signature(inspect.unwrap(function)).parameters.values():
                if each.kind is each.VAR_KEYWORD:
                    yield from filter(is_typeddict, get_args(each.annotation))


EXPORTED = [getattr(dactylo, name) for name in dactylo.__all__]
GROUPS = [group for thing in EXPORTED for group in groups_taken_by(thing)]
LISTED = {thing.__name__: thing for thing in sorted(EXPORTED + GROUPS, key=lambda x: x.__name__)}
"""What has a section. That includes combinations of groups, which only signatures name."""


@cache
def definitions_in(module: str) -> dict[str, Any]:
    """Return a module's functions and classes by name. Of overloads, the last is the real one."""
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def definition_of(thing: Any) -> Any:
    return definitions_in(thing.__module__)[thing.__name__]


def link(text: str, name: str) -> str:
    """Link `text` to the section of a public name. `export` and `Export` get different anchors."""
    prefix = "dactylo" if inspect.isfunction(LISTED[name]) else ""
    return f"[`{text}`](#{prefix}{name.lower()})"


def prose(docstring: str | None) -> str:
    """Return a docstring as Markdown, with links to the manual's pages that it names."""
    return re.sub(r"`docs/([\w-]+\.md)`", r"[\1](\1)", inspect.cleandoc(docstring or ""))


def type_text(annotation: ast.expr | None) -> str:
    """Return an annotation as it is written, with `Unpack[Group]` shortened to `Group`."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return annotation.value
    text = ast.unparse(annotation).replace("'", '"') if annotation else ""
    return re.sub(r"^Unpack\[(.*)\]$", r"\1", text)


def value_text(value: object) -> str | None:
    """Return a default's literal, or None if it has none that is the same everywhere."""
    if isinstance(value, str | Path):
        return json.dumps(value.as_posix() if isinstance(value, Path) else value)
    return repr(value) if value in (None, ()) or isinstance(value, int | float) else None


def signature(name: str, function: Any, node: ast.FunctionDef) -> str:
    """Return a code block with a function's parameters and result."""
    annotations = {n.arg: n.annotation for n in ast.walk(node.args) if isinstance(n, ast.arg)}
    parts: list[str] = []
    for each in inspect.signature(inspect.unwrap(function)).parameters.values():
        if each.kind is each.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(each.kind.name, "")
        default = "" if each.default is each.empty else f" = {value_text(each.default) or '...'}"
        if each.name != "self":
            parts.append(f"{stars}{each.name}: {type_text(annotations[each.name])}{default}")
    returns = "" if node.name == "__init__" else f" -> {type_text(node.returns)}"
    text = f"{name}({', '.join(parts)}){returns}"
    if len(text) > LINE_LENGTH:
        text = f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"
    return f"```python\n{text}\n```"


def describe_function(title: str, function: Any, node: ast.FunctionDef) -> Iterator[str]:
    code = signature(node.name, function, node)
    yield from (title, code, prose(ast.get_docstring(node)))
    named = [name for name in LISTED if inspect.isclass(LISTED[name]) and mentions(code, name)]
    if named:
        yield f"See {', '.join(link(name, name) for name in named)}."


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}\b", text))


def list_item(name: str, kind: str, meaning: str) -> str:
    """Describe a field. Its type links to the first public class in it."""
    target = next((word for word in re.findall(r"\b[A-Z]\w+", kind) if word in LISTED), None)
    shown = link(kind, target) if target else f"`{kind}`"
    return f"- **`{name}`** ({shown}) {' '.join(meaning.split())}".rstrip()


def list_attributes(cls: type) -> Iterator[str]:
    """Describe a class's public fields and properties, or a group's keywords."""
    for name in map(ast.unparse, definition_of(cls).bases):
        base = getattr(sys.modules[cls.__module__], name, object)
        if name not in LISTED and base.__module__.startswith("dactylo."):
            yield from list_attributes(base)
    body = definition_of(cls).body
    for node, following in zip_longest(body, body[1:]):
        if isinstance(node, ast.AnnAssign):
            name, annotation = ast.unparse(node.target), node.annotation
            docstring = following.value if isinstance(following, ast.Expr) else None
            meaning = prose(getattr(docstring, "value", None))
        elif isinstance(node, ast.FunctionDef) and is_property(node):
            name, annotation, meaning = node.name, node.returns, prose(ast.get_docstring(node))
        else:
            continue
        if is_typeddict(cls):
            _, option = options_of(cls)[name]
            annotation = annotation.slice.elts[0]  # Annotated[type, Option(...)]
            meaning = option.help
            if option.default is not None:
                meaning += f" Default: `{value_text(option.default) or '...'}`."
        if not name.startswith("_"):
            yield list_item(name, type_text(annotation), meaning)


def is_property(node: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).endswith("property") for each in node.decorator_list)


def describe_class(cls: type, with_constructor: bool = False) -> Iterator[str]:
    """Describe a class. Most come from functions, so their constructors are left out."""
    node = definition_of(cls)
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    yield f"### `{node.name}`"
    if with_constructor:
        yield signature(node.name, inspect.getattr_static(cls, "__init__"), methods["__init__"])
    yield prose(ast.get_docstring(node))
    if bases := [link(base, base) for base in map(ast.unparse, node.bases) if base in LISTED]:
        yield f"Includes: {', '.join(bases)}."
    if is_typeddict(cls) and cls not in EXPORTED:
        yield "This combination is not exported."
    if attributes := "\n".join(list_attributes(cls)):
        yield from ("Keywords:" if is_typeddict(cls) else "Attributes:", attributes)
    for name, method in methods.items():
        function = inspect.getattr_static(cls, name)
        if inspect.isfunction(function) and not name.startswith("_"):
            yield from describe_function(f"#### `{node.name}.{name}`", function, method)


def section_of(thing: Any) -> str:
    if inspect.isfunction(thing):
        return "Functions"
    if is_typeddict(thing):
        return "Shared keywords"
    return "Results" if is_dataclass(thing) or issubclass(thing, tuple) else "Classes"


def render() -> str:
    """Return the whole page."""
    sections = {
        title: [name for name, thing in LISTED.items() if section_of(thing) == title]
        for title in ("Functions", "Classes", "Shared keywords", "Results")
    }
    index = (
        f"- **{title}:** {', '.join(link(name, name) for name in names)}"
        for title, names in sections.items()
    )
    blocks = [INTRODUCTION, "\n".join(index)]
    for title, names in sections.items():
        blocks.append(f"## {title}")
        for name in names:
            thing = LISTED[name]
            if inspect.isfunction(thing):
                blocks += describe_function(f"### `dactylo.{name}`", thing, definition_of(thing))
            else:
                blocks += describe_class(thing)
    blocks += ["## scikit-learn", *describe_class(TextClassifier, with_constructor=True)]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8", newline="\n")
