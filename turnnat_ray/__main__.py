"""The `turnnat` program, also run as `python -m turnnat_ray`."""

import gc
import os
import sys

# Python's default of 700 has it search all that was imported for cycles, again and again.
ALLOCATIONS_PER_COLLECTION = 1_000_000


def program() -> int:
    """Run the command line, with the settings that only a process of our own may be given."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    # Looking for them reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from turnnat_ray.settings import Settings

    # Pydantic finds an option's help by parsing its class's source, as the class is made.
    is_help_asked = any(word.startswith(("-h", "--h")) for word in sys.argv[2:])
    Settings.model_config["use_attribute_docstrings"] = is_help_asked
    from turnnat_ray.cli.main import main

    try:
        return main(owns_process=True)
    finally:
        gc.freeze()  # Spares the collections at exit.


if __name__ == "__main__":
    sys.exit(program())
