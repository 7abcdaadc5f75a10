"""The examples, on the real binary."""

import csv
import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image

from harness import REPOSITORY, files_under

MOSAIC_SHA256 = "b6fd59d6c7a0cbb91aa80102b4d3980a173a47da17ac0e4423e0b7056b8a7c2d"
MINUTES = 600


def copy_example(name, folder):
    left_by_runs = shutil.ignore_patterns(".levada", "results", "__pycache__")
    shutil.copytree(REPOSITORY / "examples" / name, folder, ignore=left_by_runs, dirs_exist_ok=True)


@pytest.fixture
def tissue(project):
    copy_example("tissue", project.root)
    return project


@pytest.fixture
def montage(project):
    if not shutil.which("mProjectPP"):
        pytest.skip("needs Debian's `montage` package")
    copy_example("montage", project.root)
    return project


def tissue_table(project):
    with open(project.root / "results/tissue.csv", newline="", encoding="utf-8-sig") as file:
        return {row["key"]: row for row in csv.DictReader(file)}


def test_tissue_finds_skin_layers_and_then_has_nothing_to_do(tissue):
    first = tissue.run(timeout=MINUTES)
    assert first.executed["segment"] == 8
    assert first.executed["colour_model"] > 1
    assert first.executed["tissue_sums"] == 8 * first.executed["tissue_model"]

    table = tissue_table(tissue)
    assert list(table) == [f"he-cmu1-{number}" for number in range(1, 9)]
    mostly_glass_and_dermis, mostly_epidermis = table["he-cmu1-1"], table["he-cmu1-6"]
    assert 35 < float(mostly_glass_and_dermis["tissue_percent"]) < 45
    assert float(mostly_glass_and_dermis["class_2_percent"]) > 70
    assert float(mostly_epidermis["class_1_percent"]) > 55
    with Image.open(tissue.root / "results/contact_sheet.jpg") as sheet:
        assert sheet.size == (1626, 992)

    results = files_under(tissue.root / "results")
    assert tissue.run().executed == {}
    assert files_under(tissue.root / "results") == results


def test_tissue_results_do_not_depend_on_the_number_of_slots(tissue):
    tissue.run("-j", 1, timeout=MINUTES)
    results = files_under(tissue.root / "results")
    shutil.rmtree(tissue.root / "results")
    again = tissue.run("-j", 3, "--home", tissue.outside / "home", timeout=MINUTES)
    assert again.executed["segment"] == 8
    assert files_under(tissue.root / "results") == results


def test_tissue_takes_images_of_any_size_and_mode(tissue):
    slides = tissue.root / "slides"
    with Image.open(slides / "he-cmu1-5.png") as image:
        image.resize((1001, 333)).save(slides / "wide.png")
        image.crop((200, 200, 201, 201)).save(slides / "dot.png")
        image.convert("L").save(slides / "grey.png")
        image.convert("P").save(slides / "palette.png")
    Image.new("RGBA", (50, 70), (200, 50, 150, 0)).save(slides / "unscanned.png")
    Image.new("RGB", (64, 64), "black").save(slides / "black.png")

    tissue.run(timeout=MINUTES)
    share = {key: float(row["tissue_percent"]) for key, row in tissue_table(tissue).items()}
    assert share["grey"] == share["unscanned"] == share["black"] == 0
    assert share["dot"] == 100
    assert share["wide"] == pytest.approx(share["he-cmu1-5"], abs=3)
    assert share["palette"] == pytest.approx(share["he-cmu1-5"], abs=5)


def test_tissue_on_other_stains_and_on_artefacts(tissue, shared):
    tissue.run("-i", f"slides={shared}/data/histology/tiles/*.png", timeout=MINUTES)
    share = {key: float(row["tissue_percent"]) for key, row in tissue_table(tissue).items()}
    assert len(share) == 39
    assert {key for key in share if share[key] < 2} == {"artefact-blank", "artefact-line"}
    assert share["artefact-green-pen"] < 70


def test_montage_gives_the_known_mosaic_and_then_has_nothing_to_do(montage, shared):
    data = shared / "data/montage"
    inputs = ["-i", f"tiles={data}/tiles/*.fits", "-i", f"header={data}/region.hdr"]
    first = montage.run(*inputs, timeout=MINUTES)
    assert (first.executed["project"], first.executed["fit"]) == (20, 43)

    mosaic = (montage.root / "results/mosaic.fits").read_bytes()
    assert hashlib.sha256(mosaic).hexdigest() == MOSAIC_SHA256
    with Image.open(montage.root / "results/mosaic.png") as picture:
        assert picture.size == (2233 // 4, 4141 // 4)
    assert montage.run(*inputs).executed == {}


def header_cards(size, left, bottom):
    """A square of sky, `left` and `bottom` pixels from a corner that all of them share."""
    values = {"SIMPLE": "T", "BITPIX": -64, "NAXIS": 2, "NAXIS1": size, "NAXIS2": size}
    values |= {"CTYPE1": "'RA---TAN'", "CTYPE2": "'DEC--TAN'", "EQUINOX": 2000.0}
    values |= {"CRVAL1": 10.0, "CRVAL2": 20.0, "CRPIX1": 100.0 - left, "CRPIX2": 100.0 - bottom}
    values |= {"CDELT1": -0.001, "CDELT2": 0.001, "CROTA2": 0.0}
    cards = [
        f"{name:8}= {value}" if name.startswith("CTYPE") else f"{name:8}= {value:>20}"
        for name, value in values.items()
    ]
    return [*cards, "END"]


def write_tile(project, name, left, bottom, pixels):
    header = "".join(card.ljust(80) for card in header_cards(len(pixels), left, bottom))
    data = pixels.astype(">f8").tobytes()
    project.write(
        f"tiles/{name}.fits", header.ljust(2880).encode() + data + bytes(-len(data) % 2880)
    )
    project.write("region.hdr", "\n".join(header_cards(200, 0, 0)) + "\n")


def sky(level):
    return np.random.default_rng(level).normal(level, 0.1, (80, 80))


def test_montage_leaves_out_a_pair_that_shares_no_pixel(montage):
    notched = sky(30)
    notched[:30, :30] = np.nan
    write_tile(montage, "a", 10, 10, sky(10))
    write_tile(montage, "b", 70, 30, sky(20))
    write_tile(montage, "c", 70, 70, notched)

    assert montage.run().counts("fit")[0] == 3
    pairs = [line.split("\t")[:2] for line in montage.cat("fit").splitlines()]
    assert pairs == [["a", "b"], ["b", "c"]]
    assert sorted(files_under(montage.root / "results")) == ["mosaic.fits", "mosaic.png"]


def test_montage_of_tiles_that_do_not_meet(montage):
    write_tile(montage, "a", 5, 5, sky(10))
    write_tile(montage, "b", 110, 110, sky(20))
    executed = montage.run().executed
    assert "fit" not in executed
    assert executed["correct"] == 2
