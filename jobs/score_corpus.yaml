# Score every conversation of a corpus. Audio is decoded once, into a cache that other jobs reuse.
# On a cluster: --set manifest=s3://BUCKET/natural.csv results=s3://BUCKET/results
variables:
  manifest: data/natural.csv
  results: results
defaults:
  cache_dir: ${results}/vad
stages:
  - score:
      manifest: ${manifest}
      output_dir: ${results}/corpus
