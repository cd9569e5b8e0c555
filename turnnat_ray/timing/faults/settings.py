"""The limits beyond which an agent is at fault."""

from pydantic import PositiveFloat

from turnnat_ray.settings import Settings


class FaultLimits(Settings):
    """A voice agent's faults"""

    slow_reply_s: PositiveFloat = 2
    """A reply that takes longer is slow."""
    dead_air_s: PositiveFloat = 5
    """A silence this long is dead air or, after the user's turn, no answer."""
    talk_over_s: PositiveFloat = 1
    """How long the agent may talk on once the user has barged in."""
