"""The tissue example's functions in a plain process pool that stores nothing but the results.

usage: tissue_pool.py IMAGES [--store], with examples/tissue and python/ on PYTHONPATH

With --store it also hashes each array, appends it to one file for each process, and syncs at the
end. That is the least that an engine which keeps them must do.
"""

import csv
import hashlib
import multiprocessing
import os
import sys
from functools import cache, partial
from multiprocessing.pool import Pool
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

import clusters
import filters
import report

# The defaults of the workflow's params.
THRESHOLD, STRENGTH, COLOURS, TISSUES, TOLERANCE = 0.06, 0.5, 8, 3, 0.002

Array = np.ndarray


@cache
def pack() -> BinaryIO:
    return open(f"{os.getpid()}.pack", "wb", buffering=0)


def kept(*arrays: Array) -> tuple[Array, ...]:
    for array in map(np.ascontiguousarray, arrays if "--store" in sys.argv else ()):
        hashlib.sha256(array.data).digest()
        pack().write(array.data)
    return arrays


def find_tissue(image: Path) -> tuple[Array, ...]:
    mask = filters.foreground(image, THRESHOLD)
    return kept(mask, filters.histogram(image, mask))


def normalise(image: Path, mask: Array, histogram: Array, target: Array) -> tuple[Array, ...]:
    normalised = filters.normalise(image, mask, histogram, target, STRENGTH)
    return kept(normalised, filters.sample_colours(normalised, mask))


def classify(image: Array, mask: Array, model: clusters.Model) -> tuple[Array, ...]:
    colours = filters.classify(image, mask, model)
    regions = filters.describe_regions(colours, COLOURS)
    return kept(colours, regions, filters.sample_regions(regions))


def segment(
    image: Path, normal: Array, colours: Array, regions: Array, mask: Array, model: clusters.Model
) -> tuple[dict[str, float], bytes]:
    (tissues,) = kept(filters.segment(regions, mask, model))
    strip = report.strip(image, normal, colours, tissues, COLOURS, TISSUES)
    return report.measure(tissues, TISSUES), strip


def learn(pool: Pool, samples: tuple[Array, ...], classes: int) -> clusters.Model:
    model = clusters.seed(samples, classes)
    while True:
        sums = pool.map(partial(clusters.partial_sums, model=model), samples)
        emitted: Any = clusters.update(sums, model)
        model = dict(emitted.value)
        if emitted.meta["moved"] < TOLERANCE:
            return model


def main() -> None:
    images = sorted(Path(sys.argv[1]).glob("*.png"))
    with multiprocessing.Pool(2) as pool:

        def stage(function: Any, *columns: Any) -> Any:
            return zip(*pool.starmap(function, zip(*columns, strict=True), 4), strict=True)

        masks, histograms = stage(find_tissue, images)
        target = filters.typical_histogram(histograms)
        normals, samples = stage(partial(normalise, target=target), images, masks, histograms)
        model = learn(pool, samples, COLOURS)
        colours, regions, samples = stage(partial(classify, model=model), normals, masks)
        model = learn(pool, samples, TISSUES)
        inputs = images, normals, colours, regions, masks
        rows, strips = stage(partial(segment, model=model), *inputs)

    if "--store" in sys.argv:
        os.sync()
    Path("results").mkdir()
    keys = [image.stem for image in images]
    documents: Any = [SimpleNamespace(key=k, data=s) for k, s in zip(keys, strips, strict=True)]
    Path("results/contact_sheet.jpg").write_bytes(report.contact_sheet(documents, COLOURS, TISSUES))
    with open("results/tissue.csv", "w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["key", *rows[0]])
        table.writerows([key, *row.values()] for key, row in zip(keys, rows, strict=True))


if __name__ == "__main__":
    main()
