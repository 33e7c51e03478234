"""fairseq's own beam search, for the published `--strategy fairseq`."""

from collections.abc import Sequence

import torch
from fairseq import checkpoint_utils
from fairseq.sequence_generator import SequenceGenerator

from spec_drafter.backends import select_device
from spec_drafter.decoding.hypothesis import Hypothesis, Iteration, Rows
from spec_drafter.decoding.pipeline import Pipeline
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.dictionaries import load_tokenizer
from spec_drafter.loading.fairseq_models import FAIRSEQ_CONVENTIONS
from spec_drafter.nn.padding import pad_rows
from spec_drafter.options import Options
from spec_drafter.text.vocabulary import PAD
from spec_drafter.training.resuming import allow_fairseq_checkpoints


def beam_search_pipeline(verifier: str, beam: int, options: Options) -> Pipeline:
    tokenizer = load_tokenizer(read_checkpoint(verifier), options)
    allow_fairseq_checkpoints()
    overrides = {name: getattr(options, name) for name in ("data", "source_lang", "target_lang")}
    (model,), _, task = checkpoint_utils.load_model_ensemble_and_task(
        [verifier], {name: value for name, value in overrides.items() if value is not None}
    )
    device = select_device(options.device)
    model.to(device, getattr(torch, options.dtype))
    search = SequenceGenerator(
        [model], task.target_dictionary, beam_size=beam, max_len_b=FAIRSEQ_CONVENTIONS.max_len
    )
    max_len = min(search.max_len_b, search.max_len - 1)

    def finished(tokens: Sequence[int]) -> Hypothesis:
        steps = [Iteration(0, 0, 1)] * len(tokens) + [Iteration(0, 0, 0)]
        return Hypothesis(list(tokens), steps, finished=True, capped=len(tokens) == max_len)

    def decode_batch(sources: Rows) -> list[Hypothesis]:
        lengths = torch.tensor([len(source) for source in sources], device=device)
        batch = {"src_tokens": pad_rows(sources, PAD, device), "src_lengths": lengths}
        beams = search.generate([model], {"net_input": batch})
        return [finished(best["tokens"][:-1].tolist()) for best, *_ in beams]

    return Pipeline(tokenizer, decode_batch, model.max_positions()[0], options)
