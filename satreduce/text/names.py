"""Parsing, lookup and quoting of column names."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from satreduce.errors import InputError, format_suggestion

_PLAIN_NAME = re.compile(r"""[^\s,"'{}\\]+""")
_LIST_ITEM = re.compile(r'\s*(?:("(?:[^"\\]|\\.)*")\s*|([^,]*))(?:,|\Z)', re.DOTALL)
_MAX_NAMES_SHOWN = 12


def resolve_names(requested: Iterable[str], available: Sequence[str], noun: str = "column") -> list[int]:
    """Return the index in `available` of each `requested` name. `noun` describes the names in error messages.

    A name with no exact match is matched ignoring letter case and surrounding whitespace.
    """
    index_by_name = {name: index for index, name in enumerate(available)}
    indices_by_key: dict[str, list[int]] = {}
    indices = []
    for name in map(str, requested):
        if name in index_by_name:
            indices.append(index_by_name[name])
            continue
        if not indices_by_key:
            for index, candidate in enumerate(available):
                indices_by_key.setdefault(_normalize_name(candidate), []).append(index)
        matches = indices_by_key.get(_normalize_name(name), [])
        if len(matches) > 1:
            spellings = " or ".join(repr(available[index]) for index in matches)
            raise InputError(f"the {noun} {name!r} could be {spellings}: give its exact letter case.")
        if not matches:
            hint = format_suggestion(name, available) or f" Choose from {summarize_names(available, _MAX_NAMES_SHOWN)}."
            raise InputError(f"no {noun} named {name!r}.{hint}")
        indices.append(matches[0])
    return indices


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def quote_name(name: str) -> str:
    """Return `name` on one line, in JSON quotes if it could be misread as several names or as none."""
    if _PLAIN_NAME.fullmatch(name) and name.isprintable():
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in quoted)


def format_names(names: Iterable[str]) -> str:
    """Return `names` on one line, in a form that `parse_names` reads back."""
    return ", ".join(map(quote_name, names))


def summarize_names(names: Sequence[str], max_count: int = 5) -> str:
    """Format the first `max_count` of `names`, followed by the number of the remaining ones."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return format_names(names[:max_count]) + suffix


def parse_names(arguments: Iterable[str], available: Sequence[str]) -> list[str]:
    """Return the names in `arguments`, each of which is an `available` name or a list in `format_names` syntax.

    The names are not validated: `resolve_names` does that.
    """
    if set(available).issuperset(arguments := list(arguments)):
        return arguments
    keys = set(map(_normalize_name, available))
    names = []
    for argument in arguments:
        if _normalize_name(argument) in keys:
            names.append(argument)
            continue
        for quoted, unquoted in _LIST_ITEM.findall(argument):
            if quoted:
                names.append(_unquote_name(quoted))
            elif unquoted.strip():
                names.append(unquoted.strip())
    return names


def _unquote_name(quoted: str) -> str:
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        raise InputError(f"the name {quoted} has a bad escape: write a backslash as \\\\.") from None


def force_quote_name(name: str) -> str:
    """Return `name` on one line, always in JSON quotes."""
    quoted = quote_name(name)
    return quoted if quoted.startswith('"') else json.dumps(name, ensure_ascii=False)


@lru_cache(maxsize=1024)
def quote_formula_name(name: str) -> str:
    """Return `name` as `quote_name` does, but also quoted if it could be misread as formula syntax."""
    return force_quote_name(name) if set(name) & set("&|()~#") or name in ("True", "False") else quote_name(name)
