# The published WMT16 En-Ro drafter: as for En-De, in 50K updates of 64K tokens on 8 GPUs.

defaults:
  - block_wmt14_en_de
  - _self_

model:
  dropout: 0.2

optimization:
  max_update: 50000
  update_freq: [2]
  lr: [1.0e-3]

lr_scheduler:
  warmup_updates: 4000

checkpoint:
  save_dir: checkpoints/wmt16_en_ro
