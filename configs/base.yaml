# What the VAP and DualTurn recipes share. docs/models.md explains the keys.
seed: 42
paths:
  output_dir: results/train
precision:
  mode: auto
  matmul_precision: high
model:
  head_dropout: 0.1
data:
  train_manifest: data/train.csv
  val_manifest: data/val.csv
  chunk_seconds: 12
  eval_chunk_seconds: ${data.chunk_seconds}
  num_workers: 4
  pin_memory: true
