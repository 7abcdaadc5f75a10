"""One row of the summary table for each sample."""

from typing import Any


def summary(flagstat: dict[str, Any], vcf: str, meta: dict[str, Any]) -> dict[str, Any]:
    reads = flagstat["QC-passed reads"]
    return {
        "group": meta["group"],
        "reads": reads["total"],
        "mapped": reads["mapped"],
        "variants": sum(not line.startswith("#") for line in vcf.splitlines()),
    }
