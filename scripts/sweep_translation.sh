#!/usr/bin/env bash
# Sweep the shipped t5-small drafter over block sizes, with strict and relaxed acceptance.
#
#   scripts/sweep_translation.sh ENGLISH GERMAN [HYDRA OVERRIDES]
set -euo pipefail
[[ $# -ge 2 ]] || { sed -n '2,4s/^# \?//p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)

# Through the environment, a path needs no quoting in Hydra's grammar.
export SOURCE=$1 REFERENCE=$2 DRAFTER=$root/checkpoints/t5-small.en-de
[[ $root == "$PWD" ]] && DRAFTER=checkpoints/t5-small.en-de
spec-drafter sweep "$root/configs/sweep_translation.yaml" evaluate.verifier=google-t5/t5-small \
  "evaluate.source_prefix='translate English to German: '" 'grid.drafter=${oc.env:DRAFTER}' \
  'evaluate.input=${oc.env:SOURCE}' 'evaluate.reference=${oc.env:REFERENCE}' "${@:3}"
