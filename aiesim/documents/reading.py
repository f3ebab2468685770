"""YAML text to a Document.

The data is built from the parser's events, so that limits hold before anything grows and no tag
constructs an object. Keys are always text, and scalars follow YAML 1.2: `no` is a word, 010 is ten.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from aiesim.documents.files import read_text
from aiesim.documents.model import Document, KeyPath
from aiesim.errors import RefusedError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded

_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}(_[0-9]{3}){0,12}")
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,32}")
_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def read_document(path: Path) -> Document:
    return parse_document(read_text(path, MAX_BYTES), str(path))


def parse_document(text: str, source: str) -> Document:
    """Parse a whole file, or one value such as `64` or `{m: 64}`. Empty text gives None."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # comes with text pasted from a web page
    builder = _TreeBuilder(text, source)
    try:
        root = builder.root()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise RefusedError(f"{source}: is not YAML: {str(error).splitlines()[0]}") from None
    places = {path: f"{source}:{line}" for path, line in root.lines.items()}
    return Document(root.data, source, places)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> RefusedError:
    line = error.problem_mark.line if error.problem_mark else 0
    message = f"{source}:{line + 1}: is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} from line {error.context_mark.line + 1})"
    if any(re.match(r" *\t", row) for row in text.splitlines()[line : line + 1]):
        message += "; indent with spaces, not tabs"
    if "```" in text:
        message += "; remove the ``` lines that came with it"
    return RefusedError(message)


class _Subtree(NamedTuple):
    data: Any
    lines: dict[KeyPath, int]  # of everything beneath it


class _TreeBuilder:
    def __init__(self, text: str, source: str) -> None:
        self.events: Iterator[yaml.Event] = yaml.parse(text, Loader=_LOADER)
        self.rows = text.removeprefix("\ufeff").splitlines()
        self.source = source
        self.anchors: dict[str | None, _Subtree] = {}
        self.values = 0

    def root(self) -> _Subtree:
        root = _Subtree(None, {})
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self.node(event, 0)
                if node.data is not None and root.data is not None:
                    raise self.error(event, "a second document starts here; keep one to a file")
                root = root if node.data is None else node
        return root

    def node(self, event: yaml.Event, depth: int) -> _Subtree:
        self.count(event, 1, depth)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        tag = getattr(event, "tag", None)
        if tag is not None:
            raise self.error(event, f"the tag {tag} is not supported; write a plain value")
        if isinstance(event, yaml.ScalarEvent):
            node = _Subtree(event.value if event.style else _plain_scalar(event.value), {})
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self.sequence(depth + 1)
        else:
            node = self.mapping(depth + 1)
        self.anchors[getattr(event, "anchor", None)] = node
        return node

    def alias(self, event: yaml.AliasEvent, depth: int) -> _Subtree:
        if event.anchor not in self.anchors:
            raise self.error(event, f"*{event.anchor} needs a complete &{event.anchor} above it")
        node = self.anchors[event.anchor]
        self.count(event, len(node.lines), depth + max(map(len, node.lines), default=0))
        return _Subtree(_unshared(node.data), node.lines)

    def sequence(self, depth: int) -> _Subtree:
        node = _Subtree([], {})
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            item = self.node(event, depth)
            node.lines.update(_lines_under(len(node.data), _line(event), item))
            node.data.append(item.data)
        return node

    def mapping(self, depth: int) -> _Subtree:
        node = _Subtree({}, {})
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be a plain name")
            following = next(self.events)
            self.refuse_lone_key(event, following)
            if event.value in node.data:
                first = node.lines[event.value,]
                raise self.error(event, f"{event.value}: is given twice, first on line {first}")
            value = self.node(following, depth)
            node.lines.update(_lines_under(event.value, _line(event), value))
            node.data[event.value] = value.data
        return self.with_merge_key_resolved(node) if "<<" in node.data else node

    def refuse_lone_key(self, key: yaml.ScalarEvent, value: yaml.Event) -> None:
        """Between braces YAML takes a key with no colon, so `{m: 1,024}` would make m 1."""
        end = key.end_mark
        if not isinstance(value, yaml.ScalarEvent) or value.value or value.style or end is None:
            return
        rest = "".join(self.rows[end.line : end.line + 1])[end.column :]
        if rest.lstrip().startswith(":"):
            return
        if re.fullmatch(r"\w+\s*[:=].+", key.value):
            raise self.error(key, f"{key.value}: write `key: value`, with a colon and a space")
        raise self.error(
            key,
            f"`{key.value}` stands alone, as a comma ends a value between braces; write a number "
            'as 1024, a list as [m, k], and other text in quotes, as in "clip(x, 0, 6)"',
        )

    def with_merge_key_resolved(self, node: _Subtree) -> _Subtree:
        """Inherited keys take the line of the `<<`. Own keys win, and then earlier parents."""
        parents = node.data.pop("<<")
        line = node.lines["<<",]
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, dict):
                raise RefusedError(f"{self.source}:{line}: << takes a mapping, such as *name")
            for key in [key for key in parent if key not in node.data]:
                node.data[key] = parent[key]
                node.lines[key,] = line
        return node

    def count(self, event: yaml.Event, values: int, depth: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            raise self.error(event, f"has more than {MAX_VALUES:,} values, with aliases expanded")
        if depth > MAX_DEPTH:
            raise self.error(event, f"is nested more than {MAX_DEPTH} levels deep")

    def error(self, event: yaml.Event, message: str) -> RefusedError:
        return RefusedError(f"{self.source}:{_line(event)}: {message}")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _lines_under(key: str | int, line: int, node: _Subtree) -> dict[KeyPath, int]:
    return {(key,): line} | {(key, *path): inner for path, inner in node.lines.items()}


def _unshared(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _unshared(value) for key, value in data.items()}
    return [_unshared(item) for item in data] if isinstance(data, list) else data


def _plain_scalar(text: str) -> object:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    return float(text) if _FLOAT.fullmatch(text) else text
