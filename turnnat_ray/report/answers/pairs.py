"""The answer of `evaluate` and `score-pair`: which perturbations are caught."""

from collections.abc import Iterator, Mapping

from turnnat_ray.limits import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.report.formats import format_count, format_list
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.kinds import Score
from turnnat_ray.scoring.metrics_file import PairMetrics
from turnnat_ray.scoring.pair_metrics import Discrimination, PairSummary

CHANCE = 0.5
_JUDGES: Mapping[Score, str] = {
    DIALOG_NLL: "the model's score",
    RANKED_BY: "the timing score",
    HEADLINE: "the score of timing and words",
}
"""The first that a run has is the one that is answered for."""


def _judged(summary: PairSummary) -> dict[Score, Discrimination]:
    each = summary.by_score()
    return {score: each[score] for score in _JUDGES if score in each and each[score].n}


def _n_caught(found: Discrimination) -> int:
    return round(found.n * (found.pairwise_accuracy or 0))


def _tally(found: Discrimination) -> str:
    return f"{_n_caught(found):,} of {found.n:,}"


def _can_decide(found: Discrimination) -> bool:
    return found.n_sources >= MIN_RECORDINGS_TO_COMPARE


def _is_caught(found: Discrimination) -> bool:
    return _can_decide(found) and (found.pairwise_accuracy_ci95_low or 0) > CHANCE


def _upper(text: str) -> str:
    return text[:1].upper() + text[1:]


def _one_pair(judged: Mapping[Score, Discrimination]) -> Iterator[str]:
    caught, missed = (
        format_list(_JUDGES[score] for score, own in judged.items() if bool(_n_caught(own)) is side)
        for side in (True, False)
    )
    if caught:
        yield f"The perturbation is caught: the edited clip is less natural by {caught}."
    if missed:
        lead = "It is missed" if caught else "The perturbation is missed"
        yield f"{lead} by {missed}, by which the edited clip is no less natural."
    yield "One pair is too few to say how often such an edit is caught."


def _overall(judged: Mapping[Score, Discrimination]) -> str:
    (score, first), *others = judged.items()
    rest = "".join(f"; {_JUDGES[one]} catches {_tally(own)}" for one, own in others)
    return (
        f"{_upper(_JUDGES[score])} catches {_tally(first)} perturbations, by finding the edited "
        f"clip less natural than its original{rest}."
    )


def _by_type(metrics: PairMetrics, score: Score) -> Iterator[str]:
    each = {name: _judged(one) for name, one in metrics.by_type.items()}
    own = {name: judged[score] for name, judged in each.items() if score in judged}
    caught = [name for name, found in own.items() if _is_caught(found)]
    unsure = [name for name, found in own.items() if not _can_decide(found)]
    missed = [name for name in own if name not in (*caught, *unsure)]

    def listed(names: list[str]) -> str:
        return format_list(f"{name} ({_tally(own[name])})" for name in names)

    if caught:
        yield f"{_upper(_JUDGES[score])} clearly catches {listed(caught)}."
    if missed:
        rescued = [name for name in missed if any(map(_is_caught, each[name].values()))]
        but = f"; another score does catch {format_list(rescued)}" if rescued else ""
        yield f"{_upper(_JUDGES[score])} does not clearly beat chance on {listed(missed)}{but}."
    if unsure:
        yield (
            f"It takes pairs from {MIN_RECORDINGS_TO_COMPARE} recordings to be sure of a type, and "
            f"there are too few for {listed(unsure)}."
        )


def pairs_answer(metrics: PairMetrics, highlights: Highlights) -> list[str]:
    """Say how many of the perturbations are caught, and of which types."""
    # The conditions count the planned clips, whether or not they failed.
    n_planned = max(metrics.num_pairs, *(one.n for one in metrics.conditions))
    if not (judged := _judged(metrics.overall)):
        notes = highlights.notes.get("unscored_reason")
        return [
            "The pair could not be scored."
            if n_planned == 1
            else f"None of the {n_planned:,} pairs could be scored.",
            f"The reason for {notes.rows[0].id}: {notes.rows[0].text}."
            if notes and notes.rows
            else "That takes two clips that can each be read and judged.",
        ]
    score, first = next(iter(judged.items()))
    if n_planned == 1:
        return list(_one_pair(judged))
    sentences = [_overall(judged), *_by_type(metrics, score)]
    if n_lacking := n_planned - first.n:
        sentences.append(f"That leaves out {format_count(n_lacking, 'pair')} without that score.")
    return sentences
