# Make pairs from your own conversations, then see how well a model tells them apart.
# On a cluster: --set manifest=s3://BUCKET/natural.csv results=s3://BUCKET/results
variables:
  manifest: data/natural.csv
  results: results
defaults:
  cache_dir: ${results}/vad
stages:
  - perturb:
      natural_csv: ${manifest}
      out_root: ${results}/benchmark
      split: test
      per_type: 200
  - evaluate:
      manifest: ${results}/benchmark/manifests/test.csv
      output_dir: ${results}/benchmark/scores
