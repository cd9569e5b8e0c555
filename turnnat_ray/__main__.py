"""`python -m turnnat_ray`."""

import sys

from turnnat_ray.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
