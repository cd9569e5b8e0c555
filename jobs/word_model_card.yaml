# The held-out figures of the word scores (docs/validation.md).
variables:
  results: results
stages:
  - perturb:
      natural_csv: data/switchboard.parquet
      partition: test
      out_root: ${results}/word-card/switchboard-pairs
      split: test
      per_type: 200
  - evaluate:
      manifest: ${results}/word-card/switchboard-pairs/manifests/test.csv
      output_dir: ${results}/word-card/switchboard
  # Map Task's conversations q5 to q8; settings were chosen on q1 to q4.
  - perturb:
      natural_csv: data/maptask_q5_to_q8.parquet
      out_root: ${results}/word-card/maptask-pairs
      split: test
      per_type: 200
  - evaluate:
      manifest: ${results}/word-card/maptask-pairs/manifests/test.csv
      output_dir: ${results}/word-card/maptask
