"""The examples, on the real binary."""

import csv
import hashlib
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from harness import files_under
from shipped import MINUTES, MOSAIC_SHA256, copy_example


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


def table(project, name):
    with open(project.root / "results" / name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def tissue_table(project):
    header, *rows = table(project, "tissue.csv")
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def test_tissue_finds_skin_layers_and_then_has_nothing_to_do(tissue):
    first = tissue.run(timeout=MINUTES)
    assert first.executed["segment"] == 8
    assert first.executed["colour_model"] > 1
    assert first.executed["tissue_sums"] == 8 * first.executed["tissue_model"]

    slides = tissue_table(tissue)
    assert list(slides) == [f"he-cmu1-{number}" for number in range(1, 9)]
    mostly_glass_and_dermis, mostly_epidermis = slides["he-cmu1-1"], slides["he-cmu1-6"]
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


def test_reads_finds_the_planted_variants_and_aligns_only_a_new_lane(project):
    if not all(map(shutil.which, ["bwa", "samtools", "bcftools"])):
        pytest.skip("needs Debian's `bwa`, `samtools` and `bcftools` packages")
    copy_example("reads", project.root)
    simulate = [sys.executable, project.root / "simulate.py"]
    subprocess.check_call(simulate)
    project.run()
    calls = [(row[0].split("/")[0], row[2], row[5]) for row in table(project, "variants.csv")[1:]]
    assert calls == [
        ("m2", "700", "1/1"),
        ("m2", "1500", "0/1"),
        ("m10", "700", "0/1"),
        ("m10", "1100", "1/1"),
        ("m10", "2300", "0/1"),
    ]
    assert table(project, "summary.csv") == [
        ["key", "group", "reads", "mapped", "variants"],
        ["m2", "mutant", "2000", "2000", "2"],
        ["m10", "mutant", "800", "800", "3"],
        ["wild", "control", "1600", "1600", "0"],
    ]
    # Only an index beside its file lets samtools read a region.
    region = ["samtools", "view", "-c", project.root / "results/m10/reads.bam", "chr1"]
    assert int(subprocess.check_output(region)) == 800

    project.edit("samples.csv", "m10,1,", "m10,2,mutant,data/new.fastq.gz,\nm10,1,")
    subprocess.check_call(simulate)
    per_sample = ["merge", "call", "flagstat", "summary", "variants"]
    assert project.run().executed == dict.fromkeys(["align", *per_sample], 1)


def test_sweep_recovers_the_curve_and_validates_only_a_new_degree(project):
    copy_example("sweep", project.root)
    # The tests' own Python has NumPy, and the tissue example covers `pip`.
    project.edit("levada.yaml", "pip: [numpy]\n", "")
    executed = project.run().executed
    assert (executed["validate"], executed["score"]) == (5 * 3 * 4, 5 * 3)
    results = project.root / "results"
    assert json.loads((results / "best.json").read_text())["degree"] == 3
    assert np.load(results / "weights.npy") == pytest.approx([1, -2, 0, 3], abs=0.2)
    assert float((results / "test_error.json").read_text()) == pytest.approx(0.1, abs=0.01)
    assert project.run("-p", "degrees=1,2,3,4,6,12").counts("validate") == (12, 60, 0, 0)


def test_corpus_drops_repeats_and_finds_the_keywords(project):
    copy_example("corpus", project.root)
    project.run()
    assert len(project.levada("ls", "paragraph").stdout.splitlines()) == 12
    assert len(project.levada("ls", "unique").stdout.splitlines()) == 9
    rows = table(project, "keywords.csv")[1:]
    expected = ["bees", "hive", "dough", "flour", "channel", "path", "tide", "moon"]
    assert [row[1] for row in rows] == expected
    # Four of the 37 words that `tides` keeps, and in one text of four.
    assert rows[-2] == ["tides", "tide", "4", f"{4 / 37 * math.log(4):.4f}"]
