#!/bin/sh
# Usage: install_cpu_torch.sh PYTHON CONSTRAINTS
# On Linux, pip's default torch brings gigabytes of CUDA. Where no NVIDIA card could use that, this
# installs the CPU build of the pinned release first. TORCH=cuda skips it, as for a login node, and
# TORCH_CPU_INDEX names a mirror.
set -eu
python=$1
pinned=$(grep '^torch==' "$2")
index=${TORCH_CPU_INDEX:-https://download.pytorch.org/whl/cpu}

# A cloud image has nvidia-smi without a card too, and then it fails.
if [ "$(uname -s)" != Linux ] || [ "${TORCH:-}" = cuda ] || nvidia-smi -L >/dev/null 2>&1; then
  exit 0
fi
# A build that is already there was someone's choice.
if "$python" -m pip list --format freeze 2>/dev/null | sed 's/+.*//' | grep -qxF "$pinned"; then
  exit 0
fi
echo "No NVIDIA card: installing PyTorch's CPU build (TORCH=cuda keeps the default one)"
if ! problem=$("$python" -m pip install --quiet --no-deps --retries 1 --timeout 15 \
  --index-url "$index" "$pinned+cpu" 2>&1); then
  echo "$problem" | tail -n 1 >&2
  echo "The CPU build is out of reach, so pip will take its default, of several GB" >&2
fi
