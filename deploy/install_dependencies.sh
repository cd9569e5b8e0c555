#!/bin/sh
# Usage: install_dependencies.sh VENV
# Installs the pinned dependencies of a cluster's node, without turnnat-ray itself. It returns at
# once if VENV already has them, as on a node that starts from a saved disk image.
# PYTHON names the interpreter, EXTRAS the extras, and TORCH=cuda keeps CUDA where there is no card.
set -eu
venv=$1
root=$(dirname "$0")/..
python=${PYTHON:-python3}
extras=${EXTRAS-s3 gcs eot dualturn whisper smart-turn}

requirements=$("$python" -c '
import sys, tomllib
project = tomllib.load(sys.stdin.buffer)["project"]
extras = [one for name in sys.argv[1:] for one in project["optional-dependencies"][name]]
# The autoscaler needs boto3 on AWS.
print(*project["dependencies"], *extras, *["boto3"] * ("s3" in sys.argv), sep="\n")
' $extras < "$root/pyproject.toml")
versions=$(echo "$requirements" | cat - "$root/constraints.txt" | cksum)
build=cpu
if [ "${TORCH:-}" = cuda ] || nvidia-smi -L >/dev/null 2>&1; then build=cuda; fi

installed=$(cat "$venv/installed.txt" 2>/dev/null || true)
# The CUDA build of PyTorch serves nodes without a card too.
case $installed in "$versions cuda" | "$versions $build") exit 0 ;; esac

[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
case "$installed $build" in *"cpu cuda") "$venv/bin/python" -m pip uninstall --quiet --yes torch ;; esac
sh "$root/tools/install_cpu_torch.sh" "$venv/bin/python" "$root/constraints.txt"
echo "$requirements" > "$venv/requirements.txt"
"$venv/bin/python" -m pip install --quiet --no-cache-dir --constraint "$root/constraints.txt" \
  --requirement "$venv/requirements.txt"
echo "$versions $build" > "$venv/installed.txt"
