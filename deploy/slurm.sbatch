#!/bin/bash
# Runs a job file on a Ray that spans a Slurm allocation. The arguments are those of `turnnat run`.
# Give it to sbatch from the clone, on a shared filesystem. Flags of sbatch outrank this line:
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=32 --mem-per-cpu=1G
set -euo pipefail
source "${VENV:-.venv}/bin/activate"

# HEAD_IP is for a cluster where the first address of a host's name is not the one that nodes use.
ip=${HEAD_IP:-$(hostname --ip-address | cut -d' ' -f1)}
variables=$(deploy/start_ray.py --network-ip "$ip")
source "$variables"

end_ray() {
  # This reaches the other nodes, and not this script.
  scancel --quiet --signal=TERM "$SLURM_JOB_ID" || true
  kill "$RAY_HEAD_PID" 2>/dev/null || true
  # Slurm kills what is left when this script ends, so the nodes get time to remove their folders.
  for _ in {1..20}; do [ -d "$RAY_TMPDIR" ] || [ -n "$(jobs -pr)" ] || break; sleep 1; done
}
trap end_ray EXIT

if ((others = SLURM_JOB_NUM_NODES - 1)); then
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" --export=ALL deploy/start_ray.py --join &
  deploy/start_ray.py --await-nodes "$SLURM_JOB_NUM_NODES"
fi
turnnat run "$@"
