"""The four stages: mask, normalise, classify pixels, segment regions.

Each filter is a plain function. Levada matches its arguments by name to the step's inputs and
the workflow's params, and decodes them by their annotations. In a map of classes, 0 is no tissue.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import clusters
from clusters import Model

SAMPLE_SIZE = 2000  # the most points that one image gives to a clustering
LEAST_TISSUE = 0.01  # an image with a smaller share of tissue has no say in the target
CELL = 8  # pixels along the side of a region
CONTEXT = 2  # regions on each side that count as neighbours
COHESION = 16.0  # the log odds in favour of a class that all of a region's neighbours have


def read_image(path: Path) -> Image.Image:
    """As RGB. Scanners leave what they did not scan transparent; it becomes white."""
    with Image.open(path) as image:
        if not image.has_transparency_data:
            return image.convert("RGB")
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def foreground(image: Path, threshold: float) -> np.ndarray:
    """True where there is tissue, by thresholds on the CMYK channels.

    The stains all hold magenta, and glass holds none. The inks of marker pens are told by being
    far purer than a stain.
    """
    smooth = read_image(image).filter(ImageFilter.BoxBlur(1))
    red, green, blue = (np.asarray(band, np.float32) / 255 for band in smooth.split())
    brightest = np.maximum(np.maximum(red, green), blue)
    cyan, magenta, yellow = ((brightest - band) / (brightest + 1e-6) for band in (red, green, blue))
    black = 1 - brightest
    green_ink = cyan > 2 * magenta + 0.2
    red_ink = (magenta > 0.55) & (yellow > 0.55) & (black < 0.55)
    return np.asarray((magenta > threshold) & ~green_ink & ~red_ink)


def histogram(image: Path, mask: np.ndarray) -> np.ndarray:
    """For red, green and blue, the share of the image that is tissue at each level."""
    counts = read_image(image).histogram(Image.fromarray(mask))
    return np.asarray(np.reshape(counts, (3, 256)) / mask.size)


def typical_histogram(histograms: Iterable[np.ndarray]) -> np.ndarray:
    """The histogram of all the tissue, read one image at a time."""
    total = np.zeros((3, 256))
    for shares in histograms:
        if shares[0].sum() >= LEAST_TISSUE:
            total += shares
    if not total.any():
        raise ValueError("no image shows stained tissue; try a lower `-p threshold=...`")
    return total


def normalise(
    image: Path, mask: np.ndarray, histogram: np.ndarray, target: np.ndarray, strength: float
) -> np.ndarray:
    """Moves each level of the tissue toward the level that has the same rank in the target.

    Going all the way would give every image the same mix of colours, whatever it shows.
    """
    original = read_image(image)
    if histogram[0].sum() < LEAST_TISSUE:
        return np.asarray(original)
    levels = np.arange(256)
    table: list[int] = []
    for own, wanted in zip(histogram, target, strict=True):
        matched = np.interp(_ranks(own), _ranks(wanted), levels)
        table += np.rint(levels + strength * (matched - levels)).astype(int).tolist()
    return np.asarray(Image.composite(original.point(table), original, Image.fromarray(mask)))


def sample_colours(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.asarray(_sample(image, mask) / 255, np.float32)


def seed_colours(samples: Iterable[np.ndarray], colour_classes: int) -> Model:
    return clusters.seed(samples, colour_classes)


def classify(image: np.ndarray, mask: np.ndarray, model: Model) -> np.ndarray:
    """The most probable colour class of each pixel."""
    colours = np.zeros(mask.shape, np.uint8)
    pixels = image.reshape(-1, 3).compress(mask.ravel(), axis=0) / np.float32(255)
    colours[mask] = clusters.log_posteriors(pixels, model).argmax(axis=0) + 1
    return colours


def describe_regions(colours: np.ndarray, colour_classes: int) -> np.ndarray:
    """A grid of regions, each with the share of every colour class around it, and last of glass.

    The square roots of shares are stored: their spread is nearer to a Gaussian's.
    """
    classes = [*range(1, colour_classes + 1), 0]
    planes = [Image.fromarray(colours == index).convert("L").reduce(CELL) for index in classes]
    shares = np.dstack([np.asarray(plane) for plane in planes]) / np.float32(255)
    # Open glass does not count, or the edge of any tissue would look like loose tissue.
    weights = np.where(shares[:, :, -1:] < 0.95, np.float32(1), np.float32(1e-3))
    return np.asarray(np.sqrt(_local_mean(shares * weights) / _local_mean(weights)))


def sample_regions(regions: np.ndarray) -> np.ndarray:
    return _sample(regions, _tissue_share(regions) > 0.25)


def seed_tissues(samples: Iterable[np.ndarray], tissue_classes: int) -> Model:
    return clusters.seed(samples, tissue_classes)


def segment(regions: np.ndarray, mask: np.ndarray, model: Model) -> np.ndarray:
    """The most probable tissue class of each pixel, given that neighbours tend to agree.

    The prior is a Potts model over the regions, solved by a few rounds of mean field. A
    neighbour's vote grows with its tissue.
    """
    rows, columns, features = regions.shape
    evidence = clusters.log_posteriors(regions.reshape(-1, features), model)
    evidence = evidence.T.reshape(rows, columns, -1)
    votes = _tissue_share(regions)[:, :, None] ** 2 + 1e-3
    beliefs, all_votes = _softmax(evidence), _local_mean(votes)
    for _ in range(8):
        beliefs = _softmax(evidence + COHESION * _local_mean(beliefs * votes) / all_votes)

    height, width = mask.shape
    box = (0, 0, width / CELL, height / CELL)
    planes = [
        np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR, box))
        for plane in _local_mean(beliefs, 1).transpose(2, 0, 1)
    ]
    return np.asarray((np.argmax(planes, axis=0) + 1) * mask, np.uint8)


def _tissue_share(regions: np.ndarray) -> np.ndarray:
    return np.asarray(1 - regions[:, :, -1] ** 2)


def _ranks(shares: np.ndarray) -> np.ndarray:
    return np.asarray((shares.cumsum() - shares / 2) / shares.sum())


def _sample(grid: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The wanted ones of some random points, so an image has a say in proportion to its tissue."""
    places = np.random.default_rng(seed=0).integers(wanted.size, size=SAMPLE_SIZE)
    return np.asarray(grid.reshape(wanted.size, -1)[places[wanted.ravel()[places]]])


def _local_mean(grid: np.ndarray, reach: int = CONTEXT) -> np.ndarray:
    """The mean of each cell and those within `reach` of it, plane by plane."""
    for _ in range(2):
        padded = np.pad(grid, [(reach, reach), (0, 0), (0, 0)], mode="edge")
        shifted = [padded[start : start + len(grid)] for start in range(2 * reach + 1)]
        grid = np.mean(shifted, axis=0).swapaxes(0, 1)
    return grid


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
