"""YAML as users write it, within bounds and with names kept as text."""

import re
from typing import Any

import yaml

from turnnat_ray.errors import InputError
from turnnat_ray.io.text import read_text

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
