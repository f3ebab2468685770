"""Robust least squares in few evaluations: Gauss-Newton on reweighted residuals."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

NOISE = 0.04  # residuals count by their square below this, and by their size above it

_DIFFERENCE = 0.05  # wide, to see past the small steps that a simulated time takes
_DAMPING = 0.001
_LONGEST_STEP = 0.5
_MOST_JACOBIANS = 5
_STEPS_PER_JACOBIAN = 5
_LEAST_GAIN = 0.005  # as a share of the loss
_REWEIGHTINGS = 20
_SWEEPS = 10  # over all constants, for each reweighting
_MOST_VISITED = 5


def minimise(
    residuals: Callable[[Vector], Vector],
    start: Vector,
    least: Vector,
    most: Vector,
    visited: list[Vector] | None = None,
) -> Vector:
    """Finds the point within the bounds, from `start`, at which the residuals' loss is least.

    Searches that share a `visited` list take slopes at the same points where they can, which is
    free if their evaluations are cached. Slopes only propose steps; the true loss accepts them.
    """
    point, now = start, residuals(start)
    for _ in range(_MOST_JACOBIANS):
        before = loss(now)
        slopes = _jacobian(residuals, point if visited is None else nearby(point, visited), most)
        reach = _LONGEST_STEP
        for _ in range(_STEPS_PER_JACOBIAN):
            low, high = np.maximum(least - point, -reach), np.minimum(most - point, reach)
            step = _step(slopes, now, low, high)
            if loss(now + slopes @ step) >= (1 - _LEAST_GAIN) * loss(now):
                break
            then = residuals(point + step)
            slopes += np.outer(then - now - slopes @ step, step) / (step @ step)  # Broyden
            if loss(then) < loss(now):
                point, now = point + step, then
            else:
                reach = np.abs(step).max() / 2
        if loss(now) >= (1 - 4 * _LEAST_GAIN) * before:
            break
    return point


def loss(residuals: Vector) -> float:
    return float(np.sum(np.hypot(residuals, NOISE) - NOISE))


def nearby(point: Vector, visited: list[Vector]) -> Vector:
    """Finds the nearest visited point. One that is far from all joins them, while they are few."""
    is_far = all(np.abs(point - each).max() > _LONGEST_STEP for each in visited)
    if is_far and len(visited) < _MOST_VISITED:
        visited.append(point)
    return min(visited, key=lambda each: np.abs(point - each).max())


def _jacobian(residuals: Callable[[Vector], Vector], point: Vector, most: Vector) -> Vector:
    now = residuals(point)
    steps = np.where(point + _DIFFERENCE > most, -_DIFFERENCE, _DIFFERENCE)
    return np.column_stack([residuals(point + step) - now for step in np.diag(steps)]) / steps


def _step(slopes: Vector, now: Vector, low: Vector, high: Vector) -> Vector:
    """Finds the best step of the linearised problem within the bounds, one constant at a time."""
    step = np.zeros(slopes.shape[1])
    for _ in range(_REWEIGHTINGS):
        weighted = slopes.T * (NOISE / np.hypot(now + slopes @ step, NOISE))
        normal, pull = weighted @ slopes + _DAMPING * np.eye(len(step)), weighted @ now
        for at in list(range(len(step))) * _SWEEPS:
            best = step[at] - (pull[at] + normal[at] @ step) / normal[at, at]
            step[at] = min(max(best, low[at]), high[at])
    return step
