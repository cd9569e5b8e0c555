"""The `turnnat` program, also run as `python -m turnnat_ray`."""

import gc
import os
import sys

from turnnat_ray.libraries import NO_HELP_VARIABLE

# Python's default of 700 has it search all that was imported for cycles, again and again.
ALLOCATIONS_PER_COLLECTION = 1_000_000


def program() -> int:
    """Run the command line, with the settings that only a process of our own may be given."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    # Looking for them reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    is_help_asked = any(word.startswith(("-h", "--h")) for word in sys.argv[2:])
    os.environ[NO_HELP_VARIABLE] = "" if is_help_asked else "1"
    from turnnat_ray.cli.main import main

    try:
        return main(owns_process=True)
    finally:
        gc.freeze()  # Spares the collections at exit.


if __name__ == "__main__":
    sys.exit(program())
