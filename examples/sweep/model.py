"""Ridge regression on a polynomial. Points are the rows (x, y) of an array."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander
from numpy.typing import NDArray

import levada

Array = NDArray[np.float64]
Score = dict[str, Any]

TRUE_WEIGHTS = [1.0, -2.0, 0.0, 3.0]
NOISE = 0.1


def simulate() -> Iterator[object]:
    chance = np.random.default_rng(1)
    for stream, size in [("training", 60), ("test", 1000)]:
        x = chance.uniform(-1, 1, size)
        y = polyval(x, TRUE_WEIGHTS) + chance.normal(0, NOISE, size)
        yield levada.emit(np.column_stack([x, y]), to=stream)


def fit(points: Array, degree: int, penalty: float) -> Array:
    powers = polyvander(points[:, 0], degree)
    ridge = powers.T @ powers + penalty * np.eye(degree + 1)
    return np.asarray(np.linalg.solve(ridge, powers.T @ points[:, 1]))


def error(weights: Array, points: Array) -> float:
    """The root of the mean squared error."""
    return float(np.sqrt(np.mean((polyval(points[:, 0], weights) - points[:, 1]) ** 2)))


def validate(points: Array, degree: int, penalty: float, fold: int, folds: int) -> float:
    held_out = np.arange(len(points)) % folds == fold - 1
    return error(fit(points[~held_out], degree, penalty), points[held_out])


def score(errors: list[float], meta: dict[str, Any]) -> Score:
    """The sample of `levada predict` may have only one fold."""
    return {
        "degree": meta["degree"],
        "penalty": meta["penalty"],
        "error": statistics.mean(errors),
        "standard_error": statistics.pstdev(errors) / max(len(errors) - 1, 1) ** 0.5,
    }


def best(scores: list[Score]) -> Score:
    """The lowest degree whose error is within a standard error of the least."""
    least = min(scores, key=lambda score: score["error"])
    near = [it for it in scores if it["error"] <= least["error"] + least["standard_error"]]
    return min(near, key=lambda score: (score["degree"], score["error"]))


def train(setting: Score, points: Array) -> Array:
    return fit(points, setting["degree"], setting["penalty"])
