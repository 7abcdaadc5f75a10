from collections.abc import Iterable

import numpy as np


def threshold(raw: memoryview) -> np.ndarray:
    pixels = np.frombuffer(raw, np.uint8)
    return np.asarray(pixels * (pixels > 32))


def recolour(pixels: np.ndarray) -> np.ndarray:
    table = (np.arange(256) * 7 % 256).astype(np.uint8)
    return np.asarray(table[pixels])


def scramble(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(pixels ^ np.uint8(0x5A))


def checksum(pixels: np.ndarray) -> int:
    return int(pixels.view(np.uint64).sum())


def total(checksums: Iterable[int]) -> str:
    return str(sum(checksums))
