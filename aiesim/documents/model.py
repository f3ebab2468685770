"""Plain data that remembers where each of its keys was written."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from aiesim.errors import RefusedError

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Document:
    """Dicts, lists and scalars. `places` gives a key's origin, such as `design.yaml:12`."""

    data: Any
    source: str
    places: Mapping[KeyPath, str] = field(default_factory=dict)
    prefix: KeyPath = ()  # where this part lies in a larger document, for messages

    def place(self, path: KeyPath) -> str:
        """Tells where a key was written or, if it was not, its nearest parent."""
        parents = (path[:length] for length in range(len(path), -1, -1))
        return next((self.places[key] for key in parents if key in self.places), self.source)

    def error(self, path: KeyPath, message: str) -> RefusedError:
        """Makes a refusal that reads `design.yaml:12: schedule.tile.m: message`."""
        key = ".".join(str(part) for part in (*self.prefix, *path))
        return RefusedError(": ".join(filter(None, (self.place(path), key, message))))

    def part(self, *path: str | int) -> Document:
        """Gives the document under a key, whose errors still give the whole key and its line."""
        data = self.data
        for key in path:
            data = data[key]
        depth = len(path)
        places = {key[depth:]: place for key, place in self.places.items() if key[:depth] == path}
        return Document(data, self.place(path), places, (*self.prefix, *path))

    def merged(self, changes: Document) -> Document:
        """This document with another laid over it, key by key at every depth.

        A list is replaced by a list, and changed in place by a mapping of indices.
        """
        places = dict(self.places)

        def merge(old: Any, new: Any, path: KeyPath) -> Any:
            if isinstance(new, Mapping) and isinstance(old, Mapping):
                merged = {key: merge(old.get(key), new[key], (*path, key)) for key in new}
                return {**old, **merged}
            if isinstance(new, Mapping) and isinstance(old, list):
                items = {str(index): item for index, item in enumerate(old)}
                for key, value in new.items():
                    if str(key) not in items:
                        raise changes.error((*path, key), f"is not an index below {len(old)}")
                    items[str(key)] = merge(items[str(key)], value, (*path, int(key)))
                return list(items.values())
            for stale in [key for key in places if key[: len(path)] == path]:
                del places[stale]
            places[path] = changes.place(path)
            return new

        data = merge(self.data, changes.data, ())
        return Document(data, changes.source, {**places, **changes.places}, changes.prefix)

    def check_version(self, key: str, newest: int) -> None:
        """Refuse a format that is newer than this release. A file without the key is version 1."""
        version = str(self.data.get(key, 1))
        if not version.isdecimal() or not version.strip("0"):
            raise self.error((key,), f"must be a whole number from 1 to {newest}, not {version!r}")
        if version.lstrip("0") not in map(str, range(1, newest + 1)):
            raise self.error(
                (key,), f"this release reads formats up to {newest}, not {version}; upgrade aiesim"
            )


def suggestion(word: object, choices: Iterable[str]) -> str:
    """`did you mean 'tile'?` if a choice is close to the word, and otherwise all the choices."""
    distinct = dict.fromkeys(choices)
    by_lower_case = {choice.lower(): choice for choice in distinct}
    close = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    if close:
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"choose from {', '.join(distinct)}"
