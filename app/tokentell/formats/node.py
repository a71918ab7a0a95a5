"""Typed access to the inside of a request.

marshmallow checks a body's own fields. Nested schemas would reorder keys and cost more than the
count itself, so what lies inside those fields is read through `Node`, which raises the same errors.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

from marshmallow import ValidationError

from tokentell.conversation import Json

T = TypeVar("T")

_KINDS = {str: "a string", dict: "an object", list: "a list", bool: "a boolean"}


class Node:
    """A JSON object that knows its path in the request. A null field reads as an absent one."""

    __slots__ = ("_first_item", "fields", "path")

    def __init__(self, fields: Any, path: str = "", first_item: int = 0) -> None:
        if type(fields) is not dict:
            raise ValidationError("Not an object.", path)
        self.fields: Json = fields
        self.path, self._first_item = path, first_item

    def get(self, name: str, kind: type[T]) -> T | None:
        return None if self.fields.get(name) is None else self.require(name, kind)

    def require(self, name: str, kind: type[T]) -> T:
        value = self.fields.get(name)
        if type(value) is kind:
            return value
        raise self.invalid(
            name, "Missing data for required field." if value is None else f"Not {_KINDS[kind]}."
        )

    def text(self, name: str) -> str:
        value = self.fields.get(name, "")
        return value if type(value) is str else self.get(name, str) or ""

    def choice(self, name: str, choices: Mapping[str, T]) -> T:
        value = self.require(name, str)
        if value not in choices:
            raise self.invalid(name, f"Must be one of: {', '.join(choices)}.")
        return choices[value]

    def child(self, name: str) -> "Node":
        return Node(self.require(name, dict), self._path_of(name))

    def optional_child(self, name: str) -> "Node":
        return _EMPTY if self.fields.get(name) is None else self.child(name)

    def children(self, name: str) -> list["Node"]:
        if self.fields.get(name) is None:
            return []
        path, items = self._path_of(name), enumerate(self.require(name, list), self._first_item)
        return [Node(item, f"{path}[{index}]") for index, item in items]

    def parts(self, name: str) -> list["Node"]:
        """A content field's parts. A string is one text part."""
        content = self.fields.get(name)
        if type(content) is str:
            return [Node({"type": "text", "text": content}, self._path_of(name))]
        if content is None or type(content) is list:
            return self.children(name)
        raise self.invalid(name, "Not a string or a list.")

    def invalid(self, name: str, fault: str) -> ValidationError:
        return ValidationError(fault, self._path_of(name))

    def _path_of(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name


_EMPTY = Node({})
