# Fine-tunes all of VAP, its CPC encoder too, from the published weights.
base_config: base.yaml
arguments:
  backbone: vap
  train_mode: full
  output_dir: results/train-vap-full
  head_init: pretrained
  epochs: 5
  train_batch_size: 16
  lr: 1.0e-6
  backbone_lr: 1.0e-7
  vap_vad_loss_weight: 1
