#!/usr/bin/env bash
# Run the plugin's tests on another fairseq, with Python 3.10.
#
#   scripts/check_compat.sh conda-forge|official [PYTEST_FLAG...]
#
# Needs micromamba, mamba or conda. The environment is kept in .compat/ for the next run.
set -euo pipefail
[[ ${1-} =~ ^(conda-forge|official)$ ]] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }

cd "$(dirname "$0")/.."
build=$1 env=$PWD/.compat/$1
shift
conda=$(command -v micromamba || command -v mamba || command -v conda) ||
  { echo "this needs micromamba, mamba or conda" >&2; exit 1; }

create() {
  "$conda" create --yes --quiet --prefix "$env" --override-channels --channel conda-forge \
    python=3.10 'pytorch-cpu=2.10' torchaudio "$@"
}

if [[ ! -e $env/installed ]]; then
  rm -rf "$env"
  if [[ $build == official ]]; then
    create 'pip<24.1' # later ones refuse the metadata of the omegaconf that it needs
    "$env/bin/pip" install --quiet fairseq==0.12.2
  else
    create pip fairseq=0.12.3
  fi
  "$env/bin/pip" install --quiet --editable '.[hf,text]' hypothesis pytest
  touch "$env/installed"
fi

# `--user-dir spec_drafter` is looked up beside fairseq when a test runs in another folder.
ln -sfn "$PWD/spec_drafter" "$env/lib/python3.10/site-packages/spec_drafter"
"$env/bin/python" -m pytest tests/test_{attached,distill,fairseq_parity,fit,masking,plugin}.py "$@"
