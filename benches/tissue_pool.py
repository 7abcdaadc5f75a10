"""The tissue example's functions in a plain process pool that stores nothing but the results.

usage: tissue_pool.py IMAGES, with examples/tissue and python/ on PYTHONPATH
"""

import csv
import multiprocessing
import sys
from functools import partial
from multiprocessing.pool import Pool
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import clusters
import filters
import report

# The defaults of the workflow's params.
THRESHOLD, STRENGTH, COLOURS, TISSUES, TOLERANCE = 0.06, 0.5, 8, 3, 0.002

Array = np.ndarray


def find_tissue(image: Path) -> tuple[Array, Array]:
    mask = filters.foreground(image, THRESHOLD)
    return mask, filters.histogram(image, mask)


def normalise(image: Path, mask: Array, histogram: Array, target: Array) -> tuple[Array, Array]:
    normalised = filters.normalise(image, mask, histogram, target, STRENGTH)
    return normalised, filters.sample_colours(normalised, mask)


def classify(image: Array, mask: Array, model: clusters.Model) -> tuple[Array, Array, Array]:
    colours = filters.classify(image, mask, model)
    regions = filters.describe_regions(colours, COLOURS)
    return colours, regions, filters.sample_regions(regions)


def segment(
    image: Path, normal: Array, colours: Array, regions: Array, mask: Array, model: clusters.Model
) -> tuple[dict[str, float], bytes]:
    tissues = filters.segment(regions, mask, model)
    strip = report.strip(image, normal, colours, tissues, COLOURS, TISSUES)
    return report.measure(tissues, TISSUES), strip


def learn(pool: Pool, samples: tuple[Array, ...], classes: int) -> clusters.Model:
    model = clusters.seed(samples, classes)
    while True:
        sums = pool.map(partial(clusters.partial_sums, model=model), samples)
        emitted: Any = clusters.update(sums, model)
        model = emitted.value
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
