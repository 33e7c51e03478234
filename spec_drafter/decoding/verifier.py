"""The user's model, as the loop calls it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spec_drafter.loading.conventions import Conventions
from spec_drafter.nn.cache import Cache
from spec_drafter.nn.padding import pad_rows, present_mask
from spec_drafter.nn.transformer import Transformer

Rows = Sequence[list[int]]  # the tokens of each sentence in a batch


class Verifier:
    def __init__(self, network: Transformer, conventions: Conventions, max_len: int | None) -> None:
        self.network = network
        self.conventions = conventions
        # The start token takes one position.
        self.max_len = min(max_len or conventions.max_len, network.config.decoder.max_positions - 1)

    def start(self, sources: Rows) -> "Verification":
        return Verification(self, sources)

    @torch.inference_mode()
    def log_probs(self, sources: Rows, outputs: Rows) -> list[list[float]]:
        """The log-probability of each token of `outputs`, in one call."""
        tokens = pad_rows(outputs, 0, self.network.device)
        logits = self.start(sources).logits([[] for _ in sources], tokens[:, :-1])
        scores = logits.float().log_softmax(-1).gather(2, tokens[..., None])[..., 0].tolist()
        return [row[: len(output)] for row, output in zip(scores, outputs, strict=True)]


class Verification:
    """The verifier at work on one batch."""

    def __init__(self, verifier: Verifier, sources: Rows) -> None:
        network = verifier.network
        self.device = network.device
        self._decoder = network.decoder
        self._conventions = verifier.conventions
        present = present_mask([len(source) for source in sources], self.device)
        self._memory = network.memorize(pad_rows(sources, 0, self.device), present)
        like = self._memory.layers[0][0]
        self._cache = Cache(network.config.decoder, len(sources), verifier.max_len + 1, like)

    def score(self, outputs: Rows, draft: Tensor) -> Tensor:
        """`logits`, with -inf for the tokens that may not be emitted."""
        logits = self.logits(outputs, draft)
        for token in self._conventions.banned:
            logits[:, :, token] = -torch.inf
        if not self._conventions.allow_empty and not all(outputs):
            empty = [row for row, output in enumerate(outputs) if not output]
            logits[empty, 0, self._conventions.eos] = -torch.inf
        return logits

    def logits(self, outputs: Rows, draft: Tensor) -> Tensor:
        """The logits [B, K + 1, vocabulary] for each slot of `draft` [B, K] and for the next one.

        All of each output but its last token must have passed through here before.
        """
        start = self._conventions.start
        ends = [(output[-1] if output else start, len(output)) for output in outputs]
        last_tokens, lengths = torch.tensor(ends, device=self.device).split(1, dim=1)
        tokens = torch.cat([last_tokens, draft.clamp(min=0)], dim=1)
        # Tokens past the length limit share the cache's spare last position. None is ever emitted.
        spare = self._cache.capacity - 1
        positions = (lengths + torch.arange(tokens.size(1), device=self.device)).clamp_(max=spare)
        span = min(max(map(len, outputs)) + tokens.size(1), self._cache.capacity)
        return self._decoder(tokens, positions, span, self._memory, self._cache)

    def keep(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.device)
        self._memory = self._memory.select(index)
        self._cache.keep(index)
