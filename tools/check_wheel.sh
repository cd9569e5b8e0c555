#!/usr/bin/env bash
# Build the wheel, install it apart from the checkout, and run the demo from an empty folder.
# Dependencies come from the development environment, so nothing large is installed twice.
set -euo pipefail
python=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" "$(dirname "$0")/.."
"$python" -m venv --without-pip "$scratch/venv"
"$python" -m pip --python "$scratch/venv/bin/python" install --quiet --no-deps "$scratch"/*.whl
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -c "$packages" > "$("$scratch/venv/bin/python" -c "$packages")/dependencies.pth"

mkdir "$scratch/empty"
cd "$scratch/empty"
unset PYTHONPATH
"$scratch/venv/bin/python" -c 'import sys, turnnat_ray; assert turnnat_ray.__file__.startswith(sys.prefix)'
"$scratch/venv/bin/turnnat" demo --workers 2  # Ray's workers must find the package too.
