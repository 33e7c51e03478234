# The published WMT16 En-Ro drafter: as for En-De, in 50K updates of 64K tokens on 8 GPUs. Needs
# task.data. It is written out because under fairseq, a config cannot extend another.

hydra:
  run:
    dir: .  # so that relative paths mean what they say
  output_subdir: null

common:
  user_dir: spec_drafter
  fp16: true
  seed: 1
  log_format: simple
  log_interval: 1000

task:
  _name: block_drafting
  data: ???
  init_encoder_from: null
  block_size: 25
  start_p: 0.5
  minus_p: 0.2
  total_up: ${optimization.max_update}
  max_source_positions: 1000
  max_target_positions: 1000

model:
  _name: block_base
  share_all_embeddings: true
  src_embedding_copy: true
  encoder_learned_pos: true
  decoder_learned_pos: true
  apply_bert_init: true
  activation_fn: gelu
  dropout: 0.2

criterion:
  _name: glat_loss
  label_smoothing: 0.1

dataset:
  max_tokens: 4096
  skip_invalid_size_inputs_valid_test: true  # the verifier may have more positions

optimization:
  max_update: 50000
  update_freq: [2]
  lr: [1.0e-3]
  clip_norm: 5.0

optimizer:
  _name: adam
  adam_betas: (0.9, 0.999)
  adam_eps: 1.0e-6
  weight_decay: 0.01

lr_scheduler:
  _name: inverse_sqrt
  warmup_updates: 4000
  warmup_init_lr: 1.0e-7

checkpoint:
  save_dir: checkpoints/wmt16_en_ro
  best_checkpoint_metric: accepted_tokens
  maximize_best_checkpoint_metric: true
  keep_last_epochs: 10
