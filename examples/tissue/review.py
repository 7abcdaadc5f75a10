"""What a person is shown of a mask."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from filters import read_image

SHADE, EDGE = (16, 42, 43), (64, 255, 208)


def outline(image: Path, mask: np.ndarray) -> bytes:
    """The image, shaded where the mask leaves it out, with a line along the mask's edge."""
    scan, inside = read_image(image), Image.fromarray(mask).convert("L")
    shaded = Image.blend(scan, Image.new("RGB", scan.size, SHADE), 0.8)
    picture = Image.composite(scan, shaded, inside)
    picture.paste(EDGE, mask=ImageChops.subtract(inside.filter(ImageFilter.MaxFilter(3)), inside))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()


def unchanged(image: bytes) -> bytes:
    return image
