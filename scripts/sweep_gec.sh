#!/usr/bin/env bash
# Sweep copying for Flan-T5 over block sizes and batch sizes.
#
#   scripts/sweep_gec.sh TEST.m2 [HYDRA OVERRIDES]
set -euo pipefail
[[ $# -ge 1 ]] || { sed -n '2,4s/^# \?//p' "$0" >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)

# Through the environment, a path needs no quoting in Hydra's grammar.
export REFERENCE=$1
spec-drafter sweep "$root/configs/sweep_gec.yaml" evaluate.verifier=google/flan-t5-base \
  "evaluate.source_prefix='Correct the grammar: '" 'evaluate.reference=${oc.env:REFERENCE}' "${@:2}"
