# The built-in model. docs/models.md says how to make the data and why it is curated.
arguments:
  backbone: timing
  train_manifest: data/switchboard.parquet
  train_partition: train
  val_manifest: data/switchboard.parquet
  val_partition: dev
  output_dir: results/train-timing
  hidden_size: 128
  max_steps: 1000
  eval_every_steps: 250
  batch_size: 32
  chunk_seconds: 24
  lr: 0.008
  event_weight_alpha: 1
  shift_weight: 25
  curation:
    max_gap_s: 0.6
    max_pause_s: 0.5
    min_shortened_s: 0.1
    min_backchannel_spacing_s: 2
