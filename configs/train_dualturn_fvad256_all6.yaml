# Fine-tunes DualTurn with a new 256-state head, on all six signals.
base_config: base.yaml
arguments:
  backbone: dualturn
  train_mode: full
  dualturn_fvad_head: categorical256
  fvad_target_scheme: shared-binary
  dualturn_losses: all
  output_dir: results/train-dualturn-fvad256
  # mimi_feature_root: results/mimi  # After `turnnat cache mimi`, which spares running Mimi.
  epochs: 5
  train_batch_size: 2
  lr: 5.0e-6
  backbone_lr: 1.0e-6
  head_init: random
  fvad_head_lr: 1.0e-4
  weight_fvad: 0.125
