"""The keys of each table of a site file or a request, to tell an unknown key where it belongs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from gridhelm.errors import suggestion

EACH, NAMED = "[]", "NAME"
"""In a path: any place in a list, and any name in a map."""

Path = tuple[str, ...]
Layout = Mapping[Path, list[str]]


@cache
def layout_of(model: Any) -> Layout:
    schema = TypeAdapter(model).json_schema()

    def tables(node: Any, path: Path) -> Iterator[tuple[Path, list[str]]]:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if keys := node.get("properties"):
            yield path, list(keys)
            for key, inner in keys.items():
                yield from tables(inner, (*path, key))
        for inner in node.get("anyOf", ()):
            yield from tables(inner, path)
        for part, step in (("items", EACH), ("additionalProperties", NAMED)):
            if isinstance(node.get(part), dict):
                yield from tables(node[part], (*path, step))

    return dict(tables(schema, ()))


def path_of(layout: Layout, location: Sequence[int | str]) -> Path | None:
    """Of the table at the place that pydantic reports."""
    steps = [EACH if isinstance(step, int) else step for step in location]
    return next(
        (
            path
            for path in layout
            if len(path) == len(steps) and all(a in (b, NAMED) for a, b in zip(path, steps, strict=True))
        ),
        None,
    )


def advice(layout: Layout, location: Sequence[int | str], place: Callable[[Path], str]) -> str:
    """A clause for the unknown key at that location. `place` says where a table is, as in "in [grid]"."""
    key, own = str(location[-1])[:64], path_of(layout, location[:-1]) or ()
    near, homes = suggestion(key, layout[own]), homes_of(layout, key, own)
    if not homes or (near and len(homes) > 1):
        return near
    return f"; it belongs {' or '.join(map(place, homes))}"


def homes_of(layout: Layout, key: str, own: Path = ()) -> list[Path]:
    """The least deep tables that have the key, and of those within the table `own` if any does."""
    homes = [path for path, keys in layout.items() if key in keys]
    homes = [path for path in homes if path[: len(own)] == own] or homes
    return [path for path in homes if _depth(path) == min(map(_depth, homes))]


def _depth(path: Path) -> int:
    return sum(step not in (EACH, NAMED) for step in path)
