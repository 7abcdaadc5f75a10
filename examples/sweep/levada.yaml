# Chooses a model's settings by cross-validation, then trains the best one and tests it.
name: sweep
pip: [numpy]

params:
  degrees: [1, 2, 3, 6, 12]
  penalties: [0.001, 0.1, 10]
  folds: 4

inputs:
  degree: {values: params.degrees}
  penalty: {values: params.penalties}
  fold: {count: params.folds}

steps:
  data:
    python: model.py:simulate
    out: [training, test]

  validate:
    cross: {degree: degree, penalty: penalty, fold: fold}
    with: {points: data.training}
    python: model.py:validate

  score:
    group: {errors: validate}
    by: [degree, penalty]
    python: model.py:score

  best:
    all: {scores: score}
    python: model.py:best

  train:
    with: {setting: best, points: data.training}
    python: model.py:train

  test:
    with: {weights: train, points: data.test}
    python: model.py:error

outputs:
  scores.csv: score
  best: best
  weights: train
  test_error: test
