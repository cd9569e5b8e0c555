# The built-in word model. docs/models.md says how to train one for other talk.
arguments:
  backbone: words
  corpus: Switchboard
  language: en
  train_manifest: data/switchboard.parquet
  train_partition: train
  val_manifest: data/switchboard.parquet
  val_partition: dev
  output_dir: results/train-words
  max_steps: 3000
  eval_every_steps: 1000
