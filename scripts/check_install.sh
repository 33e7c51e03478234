#!/usr/bin/env bash
# Install the last commit in a new environment outside the checkout, and use it there.
#
#   scripts/check_install.sh wheel|git [--train]
#
# It runs `demo --check`. With --train it adds the fairseq extra, and trains for two updates.
set -euo pipefail
[[ $* =~ ^(wheel|git)( --train)?$ ]] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export SPEC_DRAFTER_CACHE=$work/graphs
"${PYTHON:-python3}" -m venv env
PATH=$work/env/bin:$PATH

url="git+file://localhost${root// /%20}"
if [[ $1 == wheel ]]; then
  pip wheel --quiet --no-deps --wheel-dir dist "$url"
  url="file://$(echo "$work"/dist/*.whl)"
fi
pip install --quiet --no-compile --constraint "$root/constraints.txt" "spec-drafter${2:+[fairseq]} @ $url"

package=$(spec-drafter user-dir)
[[ $package == */env/lib/* && -f $package/py.typed ]] || { echo "not a whole installation: $package" >&2; exit 1; }
spec-drafter demo --check
[[ $# == 2 ]] || exit 0

demo=$package/demo
spec-drafter distill --verifier "$demo/verifier.pt" --output data --bpe sentencepiece \
  --sentencepiece-model "$demo/sentencepiece.model" --input "$demo/examples.en" --valid-input "$demo/examples.en"
fairseq-train data --user-dir "$package" --task block_drafting --arch attached --criterion glat_loss \
  --verifier-path "$demo/verifier.pt" --optimizer adam --lr 1e-3 --max-tokens 500 --max-update 2 \
  --cpu --num-workers 0 --save-dir drafter >train.log 2>&1 || { cat train.log >&2; exit 1; }
spec-drafter check --verifier "$demo/verifier.pt" --drafter drafter/checkpoint_last.pt --bpe sentencepiece \
  --sentencepiece-model "$demo/sentencepiece.model" --input "$demo/examples.en"
