"""Print how a run's figures follow people's ratings of flow, for docs/validation.md.

turnnat score --manifest ratings/conversations.parquet --output-dir RUN
python -m tools.judge_ratings RUN ratings/flow.csv
"""

import sys

import numpy as np
import pyarrow.csv
import pyarrow.parquet
from scipy.stats import spearmanr

from turnnat_ray.arrays import Doubles
from turnnat_ray.stats import Z_95

CHECK_ROUND = 5
"""The other rounds chose the settings."""


def figures_of(run: str, ids: list[str]) -> dict[str, Doubles]:
    """Return some figures of each conversation, in the order of `ids`."""
    segments, turns = (
        pyarrow.parquet.read_table(f"{run}/{name}.parquet").to_pandas()
        for name in ("segment_scores", "turns")
    )
    scores = segments.set_index("segment_id").loc[ids]
    gaps = turns[turns.latency_s >= 0].groupby("segment_id").latency_s.median()
    return {
        "median gap": gaps.loc[ids].to_numpy(),
        "clipped_offset_s": (scores.offset_total_s / scores.num_offsets).to_numpy(),
        "timing_surprise": scores.timing_surprise.to_numpy(),
        "dialog_nll": scores.dialog_nll.to_numpy(),
    }


def correlation(values: Doubles, flow: Doubles) -> str:
    """Give Spearman's correlation with Fisher's interval, which takes the talks as independent."""
    rho = spearmanr(values, flow).statistic
    low, high = np.tanh(np.arctanh(rho) + np.array([-Z_95, Z_95]) / np.sqrt(len(flow) - 3))
    return f"{rho:+.2f} [{low:+.2f}, {high:+.2f}]"


def main(run: str, ratings: str) -> None:
    table = pyarrow.csv.read_csv(ratings)
    flow, is_check = table["flow"].to_numpy(), table["round"].to_numpy() == CHECK_ROUND
    parts = {"choosing": ~is_check, "check": is_check, "all": np.ones(len(flow), bool)}
    for name, values in figures_of(run, table["conversation"].to_pylist()).items():
        print(
            name, *(f"{part} {correlation(values[own], flow[own])}" for part, own in parts.items())
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
