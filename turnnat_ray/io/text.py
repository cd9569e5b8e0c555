"""Text and YAML files as users save them: UTF-8 or UTF-16, with or without a byte order mark."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TextIO

import yaml

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

_SURROGATE_ESCAPE, _SURROGATE = re.compile(r"\\u[dD][89a-fA-F]"), re.compile("[\ud800-\udfff]")


@contextmanager
def as_text(stream: BinaryIO, name: str, errors: str = "strict") -> Iterator[TextIO]:
    """Decode a stream, leaving its line ends as they are."""
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    try:
        yield io.TextIOWrapper(stream, encoding, errors, newline="")
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def text_of(
    stream: BinaryIO, name: str, max_mb: int = storage.MAX_DOCUMENT_MB, errors: str = "strict"
) -> str:
    """Return a stream's whole text. One over `max_mb` is an `InputError` that cites `name`."""
    storage.require_at_most(max_mb, stream.seek(0, io.SEEK_END), name)
    stream.seek(0)
    with as_text(stream, name, errors) as text:
        return text.read()


def read_text(location: str, max_mb: int = storage.MAX_DOCUMENT_MB) -> str:
    """Return a file's whole text. One over `max_mb` is an `InputError`."""
    with storage.open_read(location) as stream:
        return text_of(stream, location, max_mb)


def parse_json(text: str, name: str) -> Any:
    """Return the value of JSON text, or raise an `InputError` that cites `name`."""
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):
            # JSON can spell half a character, as when an emoji is cut in two. No table holds that.
            return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        return value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None


def parse_number(cell: str) -> float:
    """Read a number that may have a decimal comma, or raise `ValueError`.

    >>> parse_number("1,5")
    1.5
    """
    return float(cell.replace(",", "."))


MAX_MB = 1
MAX_DEPTH = 30
MAX_VALUES = 50_000
"""The most values in a YAML file, with every alias expanded."""

# YAML 1.1 would turn the names 007, 1:30, 2024-05-01 and no into other things. As text they stay
# names, and an option that wants a number or a switch still reads them as one.
_STAYS_TEXT = re.compile(r"[-+]?0[\d_]+|[-+]?\d[\d_]*(:.*|-.*|_.*)|(?i:yes|no|on|off)")


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._n_values = 0
        self._sizes: dict[int, int] = {}

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and _STAYS_TEXT.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Bound the document while it is read, before an alias can multiply anything."""
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        if self._depth == MAX_DEPTH:
            raise yaml.MarkedYAMLError(None, None, f"nested deeper than {MAX_DEPTH} levels", mark)
        n_before = self._n_values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        # A node without a size yet is one that contains this alias to itself.
        self._n_values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._n_values - n_before)
        if self._n_values > MAX_VALUES:
            problem = f"over {MAX_VALUES:,} values, with its aliases expanded"
            raise yaml.MarkedYAMLError(None, None, problem, mark)
        if isinstance(node, yaml.MappingNode) and not is_alias:
            _refuse_repeated_keys(node)
        return node


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                problem = f"{key.value} is given twice; remove one"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            seen.add(key.value)


def parse_yaml(text: str, name: str) -> Any:
    """Return the value of YAML text; `name` says in an error where it came from.

    >>> parse_yaml("[010, 2024-05-01, no, 1.5]", "--set")
    ['010', '2024-05-01', 'no', 1.5]
    """
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        advice = "; indent with spaces" if "'\\t'" in problem else ""
        raise InputError(f"{name}{line}: not valid YAML: {problem}{advice}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name}: not valid YAML: {error}") from None


def read_yaml(location: str) -> dict[str, Any]:
    """Return the keys and values of a YAML file."""
    if not isinstance(document := parse_yaml(read_text(location, MAX_MB), location), dict):
        raise InputError(f"{location}: expected keys and values at the top level")
    return document
