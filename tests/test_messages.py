"""A message names the Python argument in the library, and the flag on the command line."""

import ast
import re
from inspect import getmembers, isclass, isfunction, signature
from pathlib import Path

import pytest
import typer

import dactylo
from dactylo import DactyloError
from dactylo.cli import app
from dactylo.cli.flags import as_flag
from tests.helpers import refusal
from tests.text.helpers import labelled, write_csv

PACKAGE = Path(dactylo.__file__).parent
MODULES = {
    path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")
}


@pytest.mark.parametrize(
    ("call", "argument", "command", "flag"),
    [
        (
            lambda: dactylo.compose(out="taken"),
            "`overwrite=True`",
            "compose --out taken",
            "--overwrite",
        ),
        (
            lambda: dactylo.train_text("taken/t.csv", out="m", batch_size=0),
            "`batch_size` is 0",
            "train text taken/t.csv --out m --batch-size 0",
            "--batch-size is 0",
        ),
        (
            lambda: dactylo.train_text("taken/t.csv", out="m", vectors="taken/t.csv"),
            "`backbone='scratch'`",
            "train text taken/t.csv --out m --vectors taken/t.csv",
            "--backbone scratch",
        ),
        (
            lambda: dactylo.train_spelling("taken", out="m", from_model="builtin", width=64),
            "`from_model`",
            "train spelling taken --out m --from builtin --width 64",
            "--from ",
        ),
    ],
    ids=["a switch", "a name", "a value", "a flag with another name"],
)
def test_a_mistake_is_told_in_the_words_that_it_was_made_in(
    tmp_path, monkeypatch, call, argument, command, flag
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    write_csv(tmp_path / "taken" / "t.csv", labelled(9))
    printed = refusal(*command.split())
    assert flag in printed
    assert argument not in printed
    # The library comes second, to show that a command does not leave its style behind.
    with pytest.raises(DactyloError, match=re.escape(argument)) as raised:
        call()
    assert "--" not in str(raised.value)


def flags_of(command):
    own = {name for parameter in command.params for name in parameter.opts if name[:2] == "--"}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


FLAGS = flags_of(typer.main.get_command(app))


def flags_in(module):
    """Return dactylo's flags in a module's strings. Docstrings do not count."""
    nodes = list(ast.walk(module))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return {word for each in strings for word in re.findall(r"--[\w-]+", str(each))} & FLAGS


def test_the_scan_finds_a_flag_in_a_message_and_nowhere_else():
    source = '''
def check(n):
    """Refuse a --seed."""
    run("pip", "--no-deps")
    raise Error(f"--batch-size is {n}.", "Use --resume.")
'''
    assert flags_in(ast.parse(source)) == {"--batch-size", "--resume"}


def test_no_string_outside_the_command_line_holds_a_flag():
    found = {path: flags_in(module) for path, module in MODULES.items()}
    assert found[Path("cli", "flags.py")]
    del found[Path("api", "card.py")]  # a model card shows commands
    assert {path: flags for path, flags in found.items() if flags and path.parts[0] != "cli"} == {}


def public_parameters():
    """Return the parameter names of the public functions and methods, with their `**` options."""
    functions = []
    for each in (getattr(dactylo, name) for name in dactylo.__all__):
        members = getmembers(each, isfunction) if isclass(each) else [(each.__name__, each)]
        functions += [function for name, function in members if not name.startswith("_")]
    return {name for function in functions for name in signature(function).parameters}


def test_every_argument_that_a_message_names_exists_and_has_a_flag():
    calls = (n for module in MODULES.values() for n in ast.walk(module) if isinstance(n, ast.Call))
    firsts = [call.args[0] for call in calls if ast.unparse(call.func) == "arg"]
    names = {first.value for first in firsts if isinstance(first, ast.Constant)}
    assert {"overwrite", "from_model", "text_column"} <= names
    assert names - public_parameters() == set()
    assert {as_flag(name, None) for name in names} - FLAGS == set()
