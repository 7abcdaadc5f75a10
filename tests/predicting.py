"""Asks `levada predict`, and reads its answer."""


def predict(project, *args, **options):
    return project.levada("predict", "--json", *args, **options).json


def counts(said):
    return {name: step["activations"] for name, step in said["steps"].items()}


def reasons(said):
    return {one["step"]: one["reason"] for one in said["unpredicted"]}
