"""Print how edited copies of a corpus rank against its unedited talk, for docs/validation.md.

python -m tools.judge_reference_ranks CORPUS.parquet [PARTITION]
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np

import turnnat_ray as tn
from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import TimingSource
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.timing.dialogue import Dialogue
from turnnat_ray.timing.segments import Segments

Talk = Sequence[Ints]
"""Each channel's spans, in milliseconds."""
REFERENCE, UNEDITED = "ground", "unedited"
SIZES, N_TRIALS = (5, 10, 30), 100


def gaps_closed(talk: Talk) -> Talk:
    """Cut out every silence between two speakers."""
    gaps = Dialogue.of(Segments.of_spans(talk)).gaps
    cut_ms = np.r_[0, np.cumsum(gaps.lengths_ms)]
    return [own - cut_ms[np.searchsorted(gaps.ends_ms, own[:, :1], side="right")] for own in talk]


def overlaps_twice_as_long(talk: Talk) -> Talk:
    """Let whoever leaves an overlap first go on for as long again."""
    found = Dialogue.of(Segments.of_spans(talk)).overlaps
    more = np.stack([found.ends_ms, found.ends_ms + found.lengths_ms], axis=1)
    return [np.r_[own, more[np.isin(found.ends_ms, own[:, 1])]] for own in talk]


def overlaps_twice_as_often(talk: Talk) -> Talk:
    """Put a copy of each overlap into one of the longest stretches of speech."""
    found = Dialogue.of(Segments.of_spans(talk))
    hosts = np.argsort(-found.ipus.lengths_ms)[: len(found.overlaps.channels)]
    starts_ms = (found.ipus.starts_ms + found.ipus.lengths_ms // 3)[hosts]
    more = np.stack([starts_ms, starts_ms + found.overlaps.lengths_ms], axis=1)
    return [np.r_[own, more[found.ipus.channels[hosts] != c]] for c, own in enumerate(talk)]


EDITS: dict[str, Callable[[Talk], Talk]] = {
    UNEDITED: lambda talk: talk,
    "gaps closed": gaps_closed,
    "overlaps twice as long": overlaps_twice_as_long,
    "overlaps twice as often": overlaps_twice_as_often,
}


def read_talks(corpus: str, settings: InputSettings) -> list[Talk]:
    sources = (one.source for one in read_recordings(corpus, settings))
    stated = (read_annotation(one) for one in sources if isinstance(one, TimingSource))
    return [[one.spans_of(c) for c in (0, 1)] for one in stated]


def judged_groups(talks: Sequence[Talk]) -> dict[str, list[tn.Judged]]:
    """Every second conversation is the reference, and each edit is made to the others."""
    groups = {name: map(edit, talks[1::2]) for name, edit in EDITS.items()}
    # Turns that abut would pass for captions, and be withheld.
    return {
        name: [tn.judge([spans_ms / 1000 for spans_ms in talk], trust_timing=True) for talk in own]
        for name, own in ({REFERENCE: talks[::2]} | groups).items()
    }


def ranks(compared: tn.Compared) -> dict[str, tuple[int, int]]:
    rows = compared.tables["groups"].to_pylist()
    return {row["name"]: (row["rank"], row["worst_rank"]) for row in rows}


def print_error_rates(groups: dict[str, list[tn.Judged]]) -> None:
    """Draw small groups: two unedited ones should tie, and an edited one should be behind."""
    rng, natural = np.random.default_rng(0), groups[UNEDITED]
    for size in SIZES:
        n_apart = n_behind = 0
        for _ in range(N_TRIALS):
            first, second, third = rng.permutation(len(natural))[: 3 * size].reshape(3, size)
            drawn = {
                REFERENCE: [groups[REFERENCE][n] for n in rng.permutation(len(natural))[:size]],
                "a": [natural[n] for n in first],
                "b": [natural[n] for n in second],
                "edited": [groups["overlaps twice as often"][n] for n in third],
            }
            alike, unlike = (
                ranks(tn.compare_groups({n: drawn[n] for n in names}, reference_group=REFERENCE))
                for names in ((REFERENCE, "a", "b"), (REFERENCE, "a", "edited"))
            )
            n_apart += alike["a"] != (1, 2)
            n_behind += unlike["edited"] == (2, 2)
        print(f"{size} a group, of {N_TRIALS}: {n_apart} false splits, {n_behind} edits found")


def main(corpus: str, partition: str = "all") -> None:
    groups = judged_groups(
        read_talks(corpus, InputSettings.model_validate({"partition": partition}))
    )
    compared = tn.compare_groups(groups, reference_group=REFERENCE)
    for table in ("groups", "distances", "dialogue", "fto"):
        print(compared.to_markdown(table))
    print(tn.compare_groups(groups).to_markdown())
    print_error_rates(groups)


if __name__ == "__main__":
    main(*sys.argv[1:])
