# Train a timing model on your own conversations; the recipe validates on a tenth of them.
# On a cluster: --set manifest=s3://BUCKET/natural.csv results=s3://BUCKET/results
# Any argument of the recipe can be set too: --set max_steps=20
# For an audio model on GPUs that scale from zero:
#   --set recipe=FILE device=cuda wait_for_nodes=true
variables:
  manifest: data/natural.csv
  results: results
defaults:
  cache_dir: ${results}/vad
stages:
  - train:
      recipe: ../configs/train_timing.yaml
      train_manifest: ${manifest}
      val_manifest: ${manifest}
      output_dir: ${results}/train
