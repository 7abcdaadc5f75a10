"""The table and the contact sheet."""

import colorsys
import io
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import levada
from filters import read_image

Colour = tuple[int, int, int]

PANELS = ("as scanned", "normalised", "colour classes", "tissue classes")
PANEL = 192  # pixels along a picture's side
GAP, MARGIN, CAPTION, HEADING = 3, 24, 26, 96
PAPER, GLASS, INK, FAINT_INK = (255, 255, 255), (238, 240, 243), (30, 34, 44), (104, 112, 126)

# From dark to light, as the classes are.
COLOUR_RAMP = [(20, 14, 54), (104, 28, 128), (200, 62, 112), (250, 140, 96), (252, 232, 168)]
TISSUE_COLOURS = [(52, 72, 148), (32, 164, 148), (246, 190, 76)]


def measure(tissues: np.ndarray, tissue_classes: int) -> dict[str, float]:
    """One row of the table: how much of the image is tissue, and how much of that in each class."""
    counts = np.bincount(tissues.ravel(), minlength=tissue_classes + 1)[1:].tolist()
    tissue = sum(counts)
    row = {"tissue_pixels": tissue, "tissue_percent": round(100 * tissue / tissues.size, 1)}
    for number, count in enumerate(counts, 1):
        row[f"class_{number}_percent"] = round(100 * count / max(tissue, 1), 1)
    return row


def strip(
    image: Path,
    normalised: np.ndarray,
    colours: np.ndarray,
    tissues: np.ndarray,
    colour_classes: int,
    tissue_classes: int,
) -> bytes:
    """One image's stages side by side, small, so that the sheet has little to read."""
    pictures = [
        read_image(image),
        Image.fromarray(normalised),
        _paint(colours, _colour_palette(colour_classes)),
        _paint(tissues, _tissue_palette(tissue_classes)),
    ]
    row = Image.new("RGB", (len(PANELS) * (PANEL + GAP) - GAP, PANEL), PAPER)
    for place, picture in enumerate(pictures):
        picture.thumbnail((PANEL, PANEL), reducing_gap=1)
        row.paste(picture, (place * (PANEL + GAP), 0))
    return _jpeg(row)


def contact_sheet(
    strips: Iterable[levada.Document], colour_classes: int, tissue_classes: int
) -> bytes:
    """Every strip under its key. Past 100 they shrink, so that a thousand still fit in memory."""
    documents = list(strips)
    scale = min(1, max(1 / 3, math.sqrt(100 / len(documents))))
    width, height = round((len(PANELS) * (PANEL + GAP) - GAP) * scale), round(PANEL * scale)
    columns = max(2, round(math.sqrt(len(documents) / 3)))
    rows = math.ceil(len(documents) / columns)
    size = (MARGIN + columns * (width + MARGIN), HEADING + rows * (CAPTION + height) + MARGIN)
    sheet = Image.new("RGB", size, PAPER)
    draw = ImageDraw.Draw(sheet)
    _draw_heading(draw, len(documents), colour_classes, tissue_classes)

    font = ImageFont.load_default(14)
    for place, document in enumerate(documents):
        row, column = divmod(place, columns)
        left, top = MARGIN + column * (width + MARGIN), HEADING + row * (CAPTION + height)
        draw.text((left, top + 7), _shorten(document.key, font, width), INK, font)
        with Image.open(io.BytesIO(document.data)) as picture:
            sheet.paste(ImageOps.contain(picture, (width, height)), (left, top + CAPTION))
    return _jpeg(sheet)


def _draw_heading(draw: ImageDraw.ImageDraw, images: int, colours: int, tissues: int) -> None:
    title = f"Tissue classes in {images:,} image{'s' * (images != 1)}"
    draw.text((MARGIN, 20), title, INK, ImageFont.load_default(28))
    font = ImageFont.load_default(16)
    swatches: list[list[Colour]] = [[], [], _colour_palette(colours), _tissue_palette(tissues)]
    left: float = MARGIN
    for label, palette in [("Left to right:", []), *zip(PANELS, swatches, strict=True)]:
        draw.text((left, 74), label, FAINT_INK, font, anchor="lm")
        left += font.getlength(label) + 8
        for number, colour in enumerate(palette, 1):
            draw.rounded_rectangle((left, 63, left + 22, 85), 4, colour)
            ink = PAPER if sum(colour) < 420 else INK
            draw.text((left + 11, 74), str(number), ink, ImageFont.load_default(13), anchor="mm")
            left += 25
        left += 20


def _shorten(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    """On one line, and without its start if it is too long: keys differ at the end."""
    text = " ".join(text.split())
    while font.getlength(text) > width:
        text = "..." + text[4:]
    return text


def _colour_palette(classes: int) -> list[Colour]:
    places = np.linspace(0, len(COLOUR_RAMP) - 1, classes)
    channels = (np.interp(places, range(len(ramp)), ramp) for ramp in np.transpose(COLOUR_RAMP))
    return [(int(r), int(g), int(b)) for r, g, b in zip(*channels, strict=True)]


def _tissue_palette(classes: int) -> list[Colour]:
    if classes <= len(TISSUE_COLOURS):
        return TISSUE_COLOURS[:classes]
    hues = (colorsys.hsv_to_rgb(0.72 * (1 - i / (classes - 1)), 0.7, 210) for i in range(classes))
    return [(int(r), int(g), int(b)) for r, g, b in hues]


def _paint(classes: np.ndarray, palette: list[Colour]) -> Image.Image:
    picture = Image.fromarray(classes)
    picture.putpalette([level for colour in [GLASS, *palette] for level in colour])
    return picture.convert("RGB")


def _jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90, subsampling="4:4:4")
    return file.getvalue()
