"""Upgrading what earlier releases stored: caches, norms and run folders.

Each loader calls its function here once, so that no other code knows a file's age. These functions
take plain data, and their constants describe the past: they must not follow today's code.
`tests/stored/` has a sample of each format.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Floats
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches, read_parquet

Json = dict[str, Any]

FINGERPRINT_FORMAT = "0.1.0"
"""Never change it: stored training runs are found by fingerprints that hold it."""

_MISREAD_SIGNS = ("the audio's clock starts at", "is truncated or damaged", "damaged packet(s)")
_MISREAD_OGG_SIGN = "without packets were filled"
_NEEDLESS_DOUBT = "speech may be up to 0.1"
_MIN_OFFSET, _STEADY_QUANTILES, _STEADY_DB = 10 ** (-62 / 20), (0.05, 0.15), 0.5
_PADDING_FRAMES, _N_NORM_BINS = 3, 1501
_FIGURES_OF_PADDED_TURNS: tuple[str, ...] = ("yield_", "interruption_", "backchannels_")
_SURPRISE_THEN_AND_NOW = (
    (0.14, 1.02, 1.5, 2.12, 3.14, 4.79, 9.74),
    (1.51, 1.58, 1.68, 1.96, 2.64, 3.78, 7.45),
)
"""The same percentiles of Switchboard's windows, under the first formula and under the second."""
_QUOTED_ENTRY = re.compile("after (“.*”, where|words at which) people rarely do")


def with_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the schema's columns. Those that a run is too old to have hold missing values."""
    stored = set(table.column_names)
    return pa.table(
        {
            c.name: table[c.name] if c.name in stored else pa.nulls(len(table), c.type)
            for c in schema
        }
    )


def _may_have_offset(levels: Floats) -> bool:
    """Tell from one channel's levels alone: a DC offset is a floor under them that hardly moves."""
    if not len(sounding := levels[levels > _MIN_OFFSET / 10]):
        return False
    lowest, low = np.quantile(sounding, _STEADY_QUANTILES)
    return bool(low >= _MIN_OFFSET and low < lowest * 10 ** (_STEADY_DB / 20))


def must_measure_again(profile: Mapping[str, Any]) -> bool:
    """Tell whether a cached audio profile shows a sign of a fault that has since been mended.

    A joined file that was read without a warning shows none.
    """
    if any(_NEEDLESS_DOUBT in doubt for doubt in profile["doubts"]):
        return True
    if profile["has_offset"] is not None:
        return False
    signs = (
        (*_MISREAD_SIGNS, _MISREAD_OGG_SIGN) if "ogg " in profile["encoding"] else _MISREAD_SIGNS
    )
    is_misread = any(sign in warning for warning in profile["warnings"] for sign in signs)
    return is_misread or any(map(_may_have_offset, profile["levels"]))


def _with_rescaled_scores(stored: Json) -> Json:
    """Move the percentiles of the first `timing_surprise` as Switchboard's own have moved."""
    percentiles = {
        length: np.interp(scores, *_SURPRISE_THEN_AND_NOW).round(3).tolist()
        for length, scores in stored.get("score_percentiles", {}).items()
    }
    return stored | {"score_percentiles": percentiles, "figures_version": 3}


def norms(stored: Json) -> Json:
    """Rescale the scores of earlier norms, give them `gap_counts`, and drop padded figures."""
    if (version := stored.get("figures_version", 1)) < 3:
        stored = _with_rescaled_scores(stored)
    if version > 1:
        return stored
    outdated = _FIGURES_OF_PADDED_TURNS
    if stored.get("gap_counts") is None:
        padded = np.zeros(_N_NORM_BINS, np.int64)
        for replies in stored["distributions"][:2]:
            padded[: len(replies["counts"])] += replies["counts"]
        stored = stored | {"gap_counts": [0] * _PADDING_FRAMES + padded[:-_PADDING_FRAMES].tolist()}
        outdated += ("gap_",)
    figures = stored.get("figures", {})
    return stored | {
        "figures": {n: value for n, value in figures.items() if not n.startswith(outdated)}
    }


def unmeasurable_rules(editions: Mapping[str, int]) -> set[str]:
    """Return the rules whose figures cannot be pooled again, as a run stored no parts of them."""
    return {"latency", "offset"} - editions.keys()


def _with_tied_ranks(groups: list[Json], differences: list[Json]) -> list[Json]:
    """Turn plain ranks into ranges, by the stored intervals of the groups' differences."""
    ranked = [one["name"] for one in groups if one.get("rank")]
    best, worst = dict.fromkeys(ranked, 1), dict.fromkeys(ranked, len(ranked))
    for one in differences:
        lead = (one.get("agent") or one["figures"])["ranking_score"]
        low, high = lead["ci95_low"], lead["ci95_high"]
        both = [name for name in ranked if name in (one["group"], one["minus"])]
        if (
            both[1:]
            and one["enough_recordings"]
            and None not in (low, high)
            and not low <= 0 <= high
        ):
            worst[both[0]] -= 1
            best[both[1]] += 1
    return [g | {"rank": best.get(g["name"]), "worst_rank": worst.get(g["name"])} for g in groups]


def _what_ranked(groups: list[Json]) -> str | None:
    """Name the figure that ranked a run's groups, unless it is today's."""
    if agents := [one["agent"] for one in groups if one.get("agent")]:
        return None if "cost_per_turn" in agents[0] else "the agent's faults"
    with_words = (one["figures"].get("turn_ranking_score", {}).get("value") for one in groups)
    return "turn surprise" if any(with_words) else "timing surprise"


def scoring_metrics(stored: Json) -> Json:
    """Upgrade a scoring run's `metrics.json`."""
    if (groups := stored.get("groups")) and "worst_rank" not in groups[0]:
        stored = stored | {"groups": _with_tied_ranks(groups, stored["differences"])}
    if groups and "offset" not in stored.get("editions", {}):
        stored = stored | {"once_ranked_by": _what_ranked(groups)}
    return stored


def _unquoted(sentence: str) -> str:
    return _QUOTED_ENTRY.sub("after words that seldom end a turn", sentence)


def _action(sentence: str) -> str:
    """Take the time, and any words that were said, out of a moment's sentence."""
    return _unquoted(sentence.partition(" ")[2])


def _moments(stored: list[list[Any]]) -> list[list[Any]]:
    return [[*one[:8], _action(one[8]), *one[9:]] for one in stored]


def _with_moments(clip: Json, row_id: str, group: str, side: int = 0) -> Json:
    if clip.get("moments") is not None:
        return clip | {"moments": _moments(clip["moments"])}
    by_words = [one | {"kind": "words"} for one in clip.get("word_findings", [])]
    names, moments = clip["speakers"], []
    for one in [*clip["findings"], *by_words]:
        quote = "  ".join(f"{names[channel]}: “{text}”" for channel, text in one["quotes"])
        who = row_id, group, one["kind"], names[one["channel"]], one["channel"]
        what = one["start_time"], one["end_time"], one.get("severity", 0), _action(one["finding"])
        moments.append([*who, *what, quote, side])
    return clip | {"moments": moments}


def highlights(stored: Json) -> Json:
    """Upgrade a `highlights.json` that kept findings beside moments, or had no index."""
    if "format_version" in stored:
        return stored
    clips = [_with_moments(one, one["id"], one.get("group") or "") for one in stored["recordings"]]
    pairs = [
        pair
        | {
            "clips": [
                _with_moments(c, pair["id"], pair["edit_type"], n)
                for n, c in enumerate(pair["clips"])
            ]
        }
        for pair in stored["pairs"]
    ]
    if index := stored.get("index"):
        rows = [[*row[:5], _unquoted(row[5]), *row[6:]] for row in index["recordings"]]
        index = index | {"recordings": rows, "moments": _moments(index["moments"])}
    else:
        index = {"moments": [one for clip in clips for one in clip["moments"]], "is_partial": True}
    return stored | {"format_version": 2, "recordings": clips, "pairs": pairs, "index": index}


def eot_summary(stored: Json) -> Json:
    """Give an end-of-turn run's `summary.json` an empty recommendation if it has none."""
    if stored.get("recommendation"):
        return stored
    empty: Json = {"max_cutoff_rate": None, "max_wait_ms": None, "detectors": {}}
    reason = "this run was stored without one; run it again to get one"
    return stored | {"recommendation": empty | {"missing_reason": reason}}


def eot_mistakes(folder: str, detector: str, threshold: float, n_listed: int) -> list[Row]:
    """Return the rows of an end-of-turn run's table `mistakes`.

    A run without that table gets its first detector's surest errors at a fixed threshold.
    """
    if storage.exists(location := storage.join(folder, "mistakes.parquet")):
        return read_parquet(location).to_pylist()
    worst: list[Row] = []
    for kind, label, order in (
        ("cut-off", "hold", "descending"),
        ("long wait", "eot", "ascending"),
    ):
        is_wrong = (pc.field("label") == label) & (
            (pc.field("p_eot") >= threshold) == (label == "hold")
        )
        kept: list[pa.Table] = []
        for points in read_batches(folder, "points", ["id", "time_s", "label", "p_eot"]):
            wrong = pa.concat_tables([*kept, points.filter(is_wrong)])
            kept = [wrong.sort_by([("p_eot", order)])[:n_listed]]
        rows = (row for table in kept for row in table.to_pylist())
        about = {"detector": detector, "kind": kind, "acted_after_s": None}
        worst += [row | about | {"rank": rank} for rank, row in enumerate(rows, 1)]
    return worst
