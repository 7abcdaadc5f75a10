# Finds tissue in stained images, and divides it into classes that are learned from the images.
name: tissue
pip: [numpy, pillow]

params:
  threshold: 0.06     # the least magenta that counts as stain, from 0 to 1
  strength: 0.5       # how far each histogram moves toward the target, from 0 to 1
  colour_classes: 8
  tissue_classes: 3
  tolerance: 0.002    # clustering ends when no centre moves this far

inputs:
  slides: slides/*.png

steps:
  # 1. Tell tissue from glass.
  mask:
    each: {image: slides}
    python: filters.py:foreground

  # 2. Move each image's colours toward those of all the images.
  histogram:
    each: {image: slides, mask: mask}
    python: filters.py:histogram
  target:
    all: {histograms: histogram}
    python: filters.py:typical_histogram
  normalise:
    each: {image: slides, mask: mask, histogram: histogram}
    with: {target: target}
    python: filters.py:normalise

  # 3. Learn the colour classes in a k-means loop, then classify every pixel.
  colour_sample:
    each: {image: normalise, mask: mask}
    python: filters.py:sample_colours
  colour_seed:
    all: {samples: colour_sample}
    python: filters.py:seed_colours
  colour_sums:
    each: {sample: colour_sample}
    with: {model: [colour_seed, colour_model]}
    python: clusters.py:partial_sums
  colour_model:
    all: {sums: colour_sums}
    with: {model: [colour_seed, colour_model]}
    python: clusters.py:update
    until: meta.moved < params.tolerance
  classify:
    each: {image: normalise, mask: mask}
    with: {model: colour_model}
    python: filters.py:classify

  # 4. Learn the tissue classes from the mix of colours in each region, then segment.
  regions:
    each: {colours: classify}
    python: filters.py:describe_regions
  tissue_sample:
    each: {regions: regions}
    python: filters.py:sample_regions
  tissue_seed:
    all: {samples: tissue_sample}
    python: filters.py:seed_tissues
  tissue_sums:
    each: {sample: tissue_sample}
    with: {model: [tissue_seed, tissue_model]}
    python: clusters.py:partial_sums
  tissue_model:
    all: {sums: tissue_sums}
    with: {model: [tissue_seed, tissue_model]}
    python: clusters.py:update
    until: meta.moved < params.tolerance
  segment:
    each: {regions: regions, mask: mask}
    with: {model: tissue_model}
    python: filters.py:segment

  # Report.
  measure:
    each: {tissues: segment}
    python: report.py:measure
  strip:
    each: {image: slides, normalised: normalise, colours: classify, tissues: segment}
    python: report.py:strip
    ext: .jpg
  sheet:
    all: {strips: strip}
    python: report.py:contact_sheet
    ext: .jpg

outputs:
  contact_sheet: sheet
  tissue.csv: measure
