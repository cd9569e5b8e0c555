"""`--device cuda:N`. Ray hands out the GPUs that it sees, so the others are hidden from it."""

import os
import re
from argparse import ArgumentParser, Namespace

from turnnat_ray.engine.cluster import named_address

VISIBLE = "CUDA_VISIBLE_DEVICES"


def keep_to_named_gpu(parser: ArgumentParser, given: Namespace) -> None:
    """Turn `cuda:N` into `cuda`, in a process that from now on sees only that GPU."""
    if not (named := re.fullmatch(r"cuda:([0-9]+)", getattr(given, "device", ""))):
        return
    address = named_address(getattr(given, "address", None))
    if address not in (None, "local") and getattr(given, "workers", None) != "0":
        parser.error(f"--device {named[0]}: a cluster hands out its own GPUs; pass --device cuda")
    number = int(named[1])
    if VISIBLE in os.environ:
        visible = [card for card in os.environ[VISIBLE].split(",") if card]
        if number >= len(visible):
            parser.error(f"--device {named[0]}: {VISIBLE} leaves {len(visible)} GPU(s)")
        os.environ[VISIBLE] = visible[number]
    else:
        os.environ[VISIBLE] = str(number)
    given.device = "cuda"
