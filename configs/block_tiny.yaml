# A drafter that trains in a minute or two on a toy corpus, for trying things out. Needs task.data.

defaults:
  - block_cpu
  - _self_

model:
  encoder_layers: 2
  encoder_embed_dim: 48
  encoder_ffn_embed_dim: 96

dataset:
  max_tokens: 800

optimization:
  max_update: 1500
  lr: [4.0e-3]

checkpoint:
  save_dir: checkpoints/block_tiny
