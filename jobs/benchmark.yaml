# TurnNat's published checkpoint on its 1,000-pair benchmark; checkpoints/README.md says where
# to get both. Mimi's attention changed between releases of transformers and the paper does not
# say which it used, so both are scored.
variables:
  results: results
defaults:
  checkpoint: checkpoints/turnnat-dualturn-fvad256.pt
  experiment: turnnat-dualturn-fvad256
  manifest: data/benchmark/manifests/test2.csv
stages:
  - evaluate:
      mimi_attention: window
      output_dir: ${results}/turnnat-benchmark/mimi-window
  - evaluate:
      mimi_attention: full
      output_dir: ${results}/turnnat-benchmark/mimi-full
