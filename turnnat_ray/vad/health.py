"""Signs that a recording's activity should not be taken at face value."""

from turnnat_ray.arrays import Bools

NONSTOP_SHARE = 0.98


def activity_warnings(activity: Bools) -> list[str]:
    warnings = []
    for channel, active in enumerate(activity):
        if not active.any():
            warnings.append(f"channel {channel} has no speech")
        elif active.mean() >= NONSTOP_SHARE:
            warnings.append(f"channel {channel} never stops speaking")
    return warnings
