# How often do turn detectors cut your callers off, and how long do they make them wait?
defaults:
  manifest: data/natural.csv
  cache_dir: results/vad
  language: en
  user_channel: 0
  detector: [timing]
stages:
  # Every call, at rule-derived points. Add `points:` to use labels of your own.
  - eot evaluate:
      output_dir: results/end-of-turn
  # Full timelines cost far more, so only for a few calls to look at.
  - eot all:
      sample: 3
      output_dir: results/end-of-turn-timelines
