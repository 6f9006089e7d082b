"""The manual's examples run, and its reference pages cover the public interface.

The Sphinx build checks the links and their anchors.
"""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import pytest

import satreduce as sr
from satreduce.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A code block, optionally followed by a `text` block with its expected output.
EXAMPLE_PATTERN = re.compile(r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
COMMAND_PATTERN = re.compile(r"(?:^|\.venv/bin/)satreduce (.*)", re.MULTILINE)
# An autodoc directive: the name of the documented object, and the indented lines with its options.
DIRECTIVE_PATTERN = re.compile(r"^\.\. auto\w+:: (\w+).*\n((?: .*\n)*)", re.MULTILINE)


def read_page(file_name):
    return (ROOT / "docs" / file_name).read_text(encoding="utf-8")


def build_output_pattern(expected_output):
    """Return a regular expression in which a `...` line matches any lines, and a duration any duration."""
    lines = [
        r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) + r"\n" for line in expected_output.splitlines()
    ]
    return re.sub(r"\d\\\.\d{5}|\d\\\.\d\d(?=\\ s)", lambda _: r"\d+\.\d+", "^" + "".join(lines))


def parse_api_members():
    """Map each name that `api.md` documents to the members that its directive lists."""
    return {
        name: set(re.findall(r"\w+", options.partition(":members:")[2]))
        for name, options in DIRECTIVE_PATTERN.findall(read_page("api.md"))
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_the_expected_output(page, tmp_path, monkeypatch, run_cli):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code, expected_output in EXAMPLE_PATTERN.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        output = ""
        for command_line in COMMAND_PATTERN.findall(code.replace("\\\n", " ")):
            arguments = shlex.split(command_line, comments=True)
            exit_status, stdout, stderr = run_cli(*arguments)
            assert exit_status in ((0, 1) if arguments[0] == "check" else (0,)), stderr
            output += stdout
        assert re.search(build_output_pattern(expected_output), output, re.MULTILINE), output


def test_command_line_reference_lists_every_command_and_option():
    reference = read_page("reference.md")
    commands = build_parser()[1]
    options = {option for command in commands.values() for option in command._option_string_actions}
    missing_names = {name for name in (*commands, *options) if not re.search(rf"(?<![\w-]){name}(?![\w-])", reference)}
    assert missing_names <= {"-h"}


def test_api_reference_documents_exactly_the_exported_names():
    """The stub is the complete list: `__all__` omits the scikit-learn estimators."""
    stub = (ROOT / "satreduce" / "__init__.pyi").read_text(encoding="utf-8")
    assert parse_api_members().keys() == set(re.findall(r" as (\w+)", stub))


def test_api_reference_documents_every_result_field():
    members = parse_api_members()
    common_fields = set(re.findall(r"`(\w+)`", read_page("api.md").split("common fields:")[1].split("##")[0]))
    missing_fields = []
    for name in members.keys() - {"Table", "Hypergraph", "MonotoneTest", "SubsetTest"}:  # These are inputs.
        if dataclasses.is_dataclass(result_class := getattr(sr, name)):
            documented = common_fields.union(*(members.get(base.__name__, ()) for base in result_class.mro()))
            missing_fields += [
                f"{name}.{field.name}"
                for field in dataclasses.fields(result_class)
                if not field.name.startswith("_") and field.name not in documented
            ]
    assert missing_fields == []
