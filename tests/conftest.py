import os
import shutil
from pathlib import Path

import anndata
import hypothesis
import matplotlib
import numpy as np
import pandas as pd
import pytest

matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "SKMETH_TEST_DATA" not in os.environ:
        pytest.skip("SKMETH_TEST_DATA is not set")
    return Path(os.environ["SKMETH_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def reference():
    return lambda name: pd.read_csv(Path(__file__).parent / "reference" / name)


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session")
def counts():
    """Builds an AnnData from nested lists."""

    def build(total, var=None, obs=None, **layers):
        total = np.array(total)
        return anndata.AnnData(
            total,
            obs=pd.DataFrame(obs, index=[f"sample{j}" for j in range(total.shape[0])]),
            var=pd.DataFrame(var, index=[f"site{i}" for i in range(total.shape[1])]),
            layers={key: np.array(values) for key, values in layers.items()},
        )

    return build


@pytest.fixture(scope="session")
def write_vcf():
    """Writes records of "chrom pos ref alt", then each sample's call."""

    def write(folder, samples, records, status="PASS", tags="GT"):
        genotyped = f" FORMAT {' '.join(samples)}" if len(samples) else ""
        lines = ["##fileformat=VCFv4.2", f"#CHROM POS ID REF ALT QUAL FILTER INFO{genotyped}"]
        for chrom, pos, ref, alt, *calls in map(str.split, records):
            fields = [
                chrom,
                pos,
                ".",
                ref,
                alt,
                ".",
                status,
                ".",
                *([tags, *calls] if calls else []),
            ]
            lines.append(" ".join(fields))
        path = folder / "people.vcf"
        path.write_text("\n".join(lines).replace(" ", "\t") + "\n")
        return path

    return write
