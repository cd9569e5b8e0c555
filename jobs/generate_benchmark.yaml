# Make pairs from your own conversations, then see how well a model tells them apart.
defaults:
  cache_dir: results/vad
stages:
  - perturb:
      natural_csv: data/natural.csv
      out_root: results/benchmark
      split: test
      per_type: 200
  - evaluate:
      manifest: results/benchmark/manifests/test.csv
      output_dir: results/benchmark/scores
