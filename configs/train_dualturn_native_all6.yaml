# Fine-tunes DualTurn with its own eight-output head, on all six signals.
base_config: base.yaml
arguments:
  backbone: dualturn
  train_mode: full
  dualturn_fvad_head: native8
  fvad_target_scheme: native-soft
  dualturn_losses: all
  output_dir: results/train-dualturn-native
  # mimi_feature_root: results/mimi  # After `turnnat cache mimi`, which spares running Mimi.
  epochs: 5
  train_batch_size: 2
  lr: 5.0e-6
  backbone_lr: 1.0e-6
  head_init: pretrained
