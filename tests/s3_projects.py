"""A project whose inputs, results or store are in S3."""

import shutil

UPPER = """
    name: demo
    inputs: {texts: "<texts>"}
    steps:
      upper: {each: {x: texts}, run: tr a-z A-Z < $x}
    outputs: {upper: upper}
"""


def upper(project, texts):
    project.workflow(UPPER, texts=texts)


def outputs(project, folder="upper"):
    """Maps each result's key to its text."""
    return {name.removesuffix(".txt"): text for name, text in project.results(folder).items()}


def settings(project, **values):
    project.write("levada.toml", "".join(f'{name} = "{url}"\n' for name, url in values.items()))


def drop_cache(project):
    shutil.rmtree(project.home / "store")
