"""K-means in steps that a workflow can loop over, and a Bayesian classifier from its clusters.

A sample has one row of features for each point. A model is JSON: for each class, its share of
the points, its mean and its covariance.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

import levada

Model = dict[str, Any]

# Keeps a class whose points are all alike from having a density of no width.
LEAST_VARIANCE = 1e-3


def seed(samples: Iterable[np.ndarray], classes: int) -> Model:
    """Finds first means without chance: the widest cluster is cut in two until there are enough."""
    # Copies, so that no sample stays open.
    clusters = [np.concatenate([np.array(sample[::8], float) for sample in samples])]
    while len(clusters) < classes:
        widest = clusters.pop(int(np.argmax([c.var(axis=0).sum() * len(c) for c in clusters])))
        offsets = widest - widest.mean(axis=0)
        longest_axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
        beyond = offsets @ longest_axis > 0
        if beyond.all() or not beyond.any():
            raise ValueError(f"the images have too little variety for {classes} classes")
        clusters += [widest[beyond], widest[~beyond]]
    return {"means": [cluster.mean(axis=0).tolist() for cluster in clusters]}


def partial_sums(sample: np.ndarray, model: Model) -> np.ndarray:
    """For the points nearest to each mean, the sum of [1, x] times its transpose.

    That one matrix holds their count, their sum and their squares, and adds up over images.
    """
    means = np.array(model["means"])
    nearest = ((means**2).sum(axis=1) - 2 * sample @ means.T).argmin(axis=1)
    points = np.column_stack([np.ones(len(sample)), sample])
    members = (points[nearest == index] for index in range(len(means)))
    return np.stack([member.T @ member for member in members])


def update(sums: Iterable[np.ndarray], model: Model) -> levada.Emitted:
    """The next model. Its meta says how far the means moved, which ends the loop."""
    total = np.asarray(sum(sums))
    counts = total[:, 0, 0]
    moments = total / np.maximum(counts, 1)[:, None, None]
    means = moments[:, 0, 1:]
    covariances = moments[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
    means = np.where(counts[:, None] > 0, means, model["means"])
    moved = np.linalg.norm(means - model["means"], axis=1).max()

    # Classes go from dark to light, whether the features are channels or shares of such classes.
    order = np.argsort(means @ np.arange(1, means.shape[1] + 1), kind="stable")
    learned = {"shares": counts / counts.sum(), "means": means, "covariances": covariances}
    return levada.emit(
        {name: values[order].tolist() for name, values in learned.items()},
        meta={"moved": float(moved)},
    )


def log_posteriors(points: np.ndarray, model: Model) -> np.ndarray:
    """Bayes' rule with Gaussian classes, but for a constant: one row for each class."""
    columns = np.ascontiguousarray(points.T, np.float32)
    scores = np.empty((len(model["means"]), len(points)), np.float32)
    for index, share in enumerate(model["shares"]):
        covariance = model["covariances"][index] + LEAST_VARIANCE * np.eye(len(columns))
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
        offsets = whiten @ (columns - np.array(model["means"][index], np.float32)[:, None])
        prior = np.log(max(share, 1e-30))
        scores[index] = prior + np.log(whiten.diagonal()).sum() - (offsets**2).sum(axis=0) / 2
    return scores
