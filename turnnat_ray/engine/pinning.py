"""Giving a process a core that no other pinned process on its machine has."""

import os
import random
import socket
import sys
from contextlib import suppress

CLAIM_PREFIX = "turnnat-core-"


def pin_to_free_core() -> socket.socket | None:
    """Pin this thread, and those that it starts, and return the claim, which the caller must keep.

    Returns None, and pins nothing, if every core is claimed or the system has no affinity.
    """
    if sys.platform == "linux":
        cores = list(os.sched_getaffinity(0))
        # Containers do not see each other's claims, and must not all start at core 0.
        random.SystemRandom().shuffle(cores)
        for core in cores:
            # An abstract socket's name is a lock that leaves no file and ends with its process.
            claim = socket.socket(socket.AF_UNIX)
            with suppress(OSError):
                claim.bind(f"\0{CLAIM_PREFIX}{core}")
                os.sched_setaffinity(0, {core})
                return claim
            claim.close()
    return None
