# The analysis of levada.yaml, on only those images whose masks a person has accepted.
name: tissue_review
pip: [numpy, pillow]

params:
  threshold: 0.06

inputs:
  slides: slides/*.png

steps:
  mask:
    each: {image: slides}
    python: filters.py:foreground
  outline:
    each: {image: slides, mask: mask}
    python: review.py:outline
    ext: .png

  review:
    each: {scan: slides, mask: outline}
    ask:
      role: pathologist
      prompt: Does the mask cover the tissue, and nothing else?
      form: {accept: boolean, note: text}

  accepted:
    each: {image: slides, verdict: review}
    when: verdict.meta.accept
    python: review.py:unchanged
    ext: .png
  analyse:
    all: {slides: accepted}
    workflow: levada.yaml

outputs:
  contact_sheet: analyse.contact_sheet
  tissue.csv: analyse.tissue
  verdicts.csv: review
