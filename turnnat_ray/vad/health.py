"""Signs that a recording's activity should not be taken at face value."""

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.timing.activity import FRAME_HZ

NONSTOP_SHARE = 0.98
# Below the smallest step of 16-bit audio.
NO_SIGNAL_LEVEL = 2**-15
MIN_DEAD_S = 20


def dead_from_s(activity: Bools, levels: Floats | None, channel: int) -> float | None:
    """Return the time from which a channel carries nothing while the other goes on."""
    if not activity[channel].any():
        return 0.0
    if levels is None:
        return None
    last = int(np.flatnonzero(levels[channel] > NO_SIGNAL_LEVEL).max(initial=-1)) + 1
    return last / FRAME_HZ if activity[1 - channel, last:].sum() >= MIN_DEAD_S * FRAME_HZ else None


def activity_warnings(activity: Bools) -> list[str]:
    warnings = []
    for channel, active in enumerate(activity):
        if not active.any():
            warnings.append(f"channel {channel} has no speech")
        elif active.mean() >= NONSTOP_SHARE:
            warnings.append(f"channel {channel} never stops speaking")
    return warnings
