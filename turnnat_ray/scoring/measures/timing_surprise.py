"""How unusual the timing is among people, and the findings behind that."""

import pyarrow as pa

from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.faults import RESTS_ON
from turnnat_ray.scoring.measures.kinds import Detail, Rate, Score, per_minute
from turnnat_ray.scoring.moments import worst_moment
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.surprise import count_windows


def _human_percentile(analysis: Analysis) -> float | None:
    timing = analysis.timing
    if timing.score is None:
        return None
    n_windows = count_windows(timing.region.start_ms, timing.region.end_ms)
    return analysis.rules.norms.percentile_of(timing.score, n_windows)


def _of_worst_window(part: str) -> Detail:
    def value(analysis: Analysis) -> float | None:
        window = analysis.timing.worst_window
        return getattr(window, part) if window else None

    return Detail(f"worst_window_{part}", pa.float64(), value)


TIMING_SURPRISE = Score(
    "timing_surprise",
    "Timing surprise",
    "How unusual the timing is among humans, in nats.",
    better="lower",
    of_recording=lambda a: a.timing.score,
    of_speaker=lambda a, channel: a.timing.score_of(channel),
    rests_on=("events", "surprise", "norms"),
)
HUMAN_PERCENTILE = Score(
    "human_percentile",
    "Human percentile",
    "Lower is smoother. Typical human talk is at 50.",
    digits=0,
    of_recording=_human_percentile,
    in_pairs=False,
    rests_on=TIMING_SURPRISE.rests_on,
    shown_in=("headline", "recordings"),
)
JUDGED_S = Detail(
    "judged_s",
    pa.float64(),
    lambda a: a.timing.region.judged.shape[1] / FRAME_HZ,
    basis=Basis.EDGES,
)
TALK_S = Detail("talk_s", pa.float64(), lambda a: a.talk_s, basis=Basis.EDGES)
FINDINGS = Detail(
    "num_findings",
    pa.int64(),
    lambda a: int(a.timing.is_finding.sum()),
    lambda a, channel: int(a.timing.is_finding[a.timing.events.channel == channel].sum()),
)
FINDINGS_PER_MIN = Rate(
    "findings_per_min",
    "Findings",
    "Moments that stand out from human talk, for each minute in which either speaks.",
    unit="/min",
    digits=1,
    counts=(FINDINGS, TALK_S),
    formula=per_minute,
    # The user's findings within an agent's faults do not count.
    rests_on=("norms", *RESTS_ON),
    shown_in=("headline",),
)

DECLARED = (
    TIMING_SURPRISE,
    HUMAN_PERCENTILE,
    *map(_of_worst_window, ("surprise", "start_s", "end_s")),
    JUDGED_S,
    Detail("num_events", pa.int64(), lambda a: len(a.timing.events)),
    FINDINGS,
    Detail("worst_moment", pa.string(), worst_moment, basis=Basis.EDGES),
    Detail(
        "breakdown",
        pa.string(),
        lambda a: a.breakdown and a.breakdown.text,
        basis=Basis.EDGES,
    ),
    FINDINGS_PER_MIN,
)
