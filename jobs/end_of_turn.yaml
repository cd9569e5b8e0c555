# Which turn detector cuts your callers off least for how long it makes them wait, and how to set it?
# On a cluster: --set manifest=s3://BUCKET/natural.csv results=s3://BUCKET/results
variables:
  manifest: data/natural.csv
  results: results
defaults:
  manifest: ${manifest}
  cache_dir: ${results}/vad
  language: en
  user_channel: 0
  detector: [timing]  # smart-turn needs its extra, and words a transcript
stages:
  # Every call, at rule-derived points. Add `points:` to use labels of your own.
  - eot evaluate:
      output_dir: ${results}/end-of-turn
  # Full timelines cost far more, so only for a few calls to look at.
  - eot all:
      sample: 3
      output_dir: ${results}/end-of-turn-timelines
