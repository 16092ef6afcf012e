"""A statistic is a tree of records, tuples, arrays and floats, all of whose leaves add."""

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from mosaic_shared.records import Record

T = TypeVar("T")


def leaves(statistic: object) -> Iterator[NDArray[Any]]:
    if isinstance(statistic, Record | tuple):
        for child in _children(statistic):
            yield from leaves(child)
    else:
        yield np.asarray(statistic)


def flatten(statistic: object) -> NDArray[Any]:
    return np.concatenate([leaf.ravel() for leaf in leaves(statistic)])


def unflatten(values: NDArray[Any], like: T) -> T:
    start = 0

    def next_leaf(leaf: Any) -> Any:
        nonlocal start
        part, start = values[start : start + np.size(leaf)], start + np.size(leaf)
        return part.reshape(leaf.shape) if isinstance(leaf, np.ndarray) else float(part[0])

    return _map(next_leaf, like)


def add(statistics: Iterable[T]) -> T:
    return reduce(lambda left, right: _map(operator.add, left, right), statistics)


def _children(node: Any) -> tuple[Any, ...]:
    return astuple(node) if isinstance(node, Record) else node


def _map(function: Callable[..., Any], *trees: Any) -> Any:
    if not isinstance(trees[0], Record | tuple):
        return function(*trees)
    children = [_map(function, *nodes) for nodes in zip(*map(_children, trees), strict=True)]
    return type(trees[0])(*children) if isinstance(trees[0], Record) else tuple(children)
