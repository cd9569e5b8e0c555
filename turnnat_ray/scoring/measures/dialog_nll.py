"""TurnNat's scores, from a model's NLL."""

from functools import partial

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Floats
from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail, Score

_Detail, _Score = partial(Detail, basis=Basis.MODEL), partial(Score, basis=Basis.MODEL)


def _labelled(analysis: Analysis) -> Floats:
    return analysis.nll.joint[~np.isnan(analysis.nll.joint)]


def _on_five_point_scale(analysis: Analysis) -> float | None:
    dialog, scale = analysis.dialog, analysis.rules.nll_scale
    return float(np.interp(dialog.dialog_nll, scale, [5, 1])) if dialog and scale else None


def _own_nll(analysis: Analysis, channel: int) -> float | None:
    if not analysis.dialog:
        return None
    return float(analysis.nll.by_speaker[channel, analysis.is_scored_frame].mean())


DIALOG_NLL = _Score(
    "dialog_nll",
    "DialogNLL",
    "How badly the model foresaw the turns, in nats.",
    better="lower",
    of_recording=lambda a: a.dialog and a.dialog.dialog_nll,
    rests_on=("model",),
)
SCORE_1_5 = _Detail("score_1_5", pa.float64(), _on_five_point_scale)

DECLARED = (
    Detail("duration_s", pa.float64(), lambda a: a.speech.duration_s, basis=Basis.NOTHING),
    _Detail(
        "all_frame_mean_nll",
        pa.float64(),
        lambda a: a.dialog and float(_labelled(a).mean()),
        in_pairs=True,
    ),
    _Detail("mean_nll", pa.float64(), lambda a: a.dialog and a.dialog.mean_nll, in_pairs=True),
    _Detail("tail_nll", pa.float64(), lambda a: a.dialog and a.dialog.tail_nll, in_pairs=True),
    DIALOG_NLL,
    _Detail("nat_score", pa.float64(), lambda a: a.dialog and -a.dialog.dialog_nll),
    _Detail(
        "num_units", pa.int64(), lambda a: len(a.dialog.units) if a.dialog else 0, in_pairs=True
    ),
    _Detail("tail_k", pa.int64(), lambda a: a.dialog.tail_k if a.dialog else 0),
    _Detail("num_nll_frames", pa.int64(), lambda a: len(_labelled(a))),
    SCORE_1_5,
    _Score(
        "nll",
        "Own NLL",
        "How badly the model foresaw this speaker, in nats a frame.",
        better="lower",
        of_speaker=_own_nll,
        rests_on=("model",),
        shown_in=("speaker differences",),
    ),
)
