# The held-out figures of the built-in model (docs/validation.md).
variables:
  results: results
stages:
  - perturb:
      natural_csv: data/switchboard.parquet
      partition: test
      out_root: ${results}/model-card/pairs
      split: test
      per_type: 200
  - evaluate:
      manifest: ${results}/model-card/pairs/manifests/test.csv
      output_dir: ${results}/model-card/scores
  - score:
      manifest: data/switchboard.parquet
      partition: test
      output_dir: ${results}/model-card/unedited
  # tools/no_model_baseline.py writes this checkpoint.
  - evaluate:
      manifest: ${results}/model-card/pairs/manifests/test.csv
      checkpoint: checkpoints/no-model.safetensors
      output_dir: ${results}/model-card/no-model-scores
  - score:
      manifest: data/switchboard.parquet
      partition: test
      checkpoint: checkpoints/no-model.safetensors
      output_dir: ${results}/model-card/no-model-unedited
