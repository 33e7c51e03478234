#!/usr/bin/env bash
# Train an attached drafter for each block size, and compare them at the size they were trained for.
#
#   scripts/sweep_trained_block_sizes.sh VERIFIER DISTILLED TEST REFERENCE WORK [HYDRA OVERRIDES]
#
# DISTILLED comes from `spec-drafter distill`. The overrides are the sweep's. BLOCK_SIZES and UPDATES
# in the environment change the training. After an interruption, the same command goes on.
set -euo pipefail
[[ $# -ge 5 ]] || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
: "${BLOCK_SIZES:=2 4 8 16}" "${UPDATES:=3000}"

# Through the environment, a path needs no quoting in Hydra's grammar.
export VERIFIER=$1 DISTILLED=$2 SOURCE=$3 REFERENCE=$4 WORK=$5 PLUGIN=$root/spec_drafter
drafters=
for size in $BLOCK_SIZES; do
  drafters+="${drafters:+,}\${oc.env:WORK}/block-$size"
  [[ -d $WORK/block-$size ]] && continue
  fairseq-hydra-train --config-dir "$root/configs" --config-name attached \
    'common.user_dir=${oc.env:PLUGIN}' 'task.data=${oc.env:DISTILLED}' \
    'task.verifier_path=${oc.env:VERIFIER}' task.block_size="$size" \
    optimization.max_update="$UPDATES" "checkpoint.save_dir=\${oc.env:WORK}/training-$size"
  spec-drafter export "$WORK/training-$size/checkpoint_best.pt" --half --output "$WORK/block-$size"
done

spec-drafter sweep "$root/configs/sweep_translation.yaml" 'folder=${oc.env:WORK}/sweep' \
  'evaluate.verifier=${oc.env:VERIFIER}' 'evaluate.input=${oc.env:SOURCE}' \
  'evaluate.reference=${oc.env:REFERENCE}' "grid.drafter=[$drafters]" \
  grid.block_size=null grid.beta=null grid.tau=null "${@:6}"
