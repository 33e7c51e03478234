"""The user's model, as the loop calls it."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from spec_drafter.decoding.constraints import constraints
from spec_drafter.decoding.controllers import apply_controllers
from spec_drafter.decoding.hypothesis import Rows
from spec_drafter.loading.model import Conventions
from spec_drafter.nn.cache import Cache
from spec_drafter.nn.padding import pad_rows, present_mask
from spec_drafter.nn.transformer import Transformer


class Verifier:
    def __init__(
        self, network: Transformer, conventions: Conventions, max_len: int | None = None
    ) -> None:
        self.network = network
        # The start token takes one position.
        self.max_len = min(max_len or conventions.max_len, network.config.decoder.max_positions - 1)
        self.conventions = replace(conventions, max_len=self.max_len)

    def start(self, sources: Rows) -> "Verification":
        return Verification(self, sources)

    @torch.inference_mode()
    def log_probs(self, sources: Rows, outputs: Rows) -> list[list[float]]:
        """The log-probability of each token of `outputs`, in one call."""
        tokens = pad_rows(
            [[self.conventions.start, *row] for row in outputs], 0, self.network.device
        )
        logits = self.start(sources).feed(tokens[:, :-1], [0] * len(sources))
        scores = logits.float().log_softmax(-1).gather(2, tokens[:, 1:, None])[..., 0].tolist()
        return [row[: len(output)] for row, output in zip(scores, outputs, strict=True)]


class Verification:
    """The verifier at work on one batch. Position 0 holds the start token."""

    def __init__(self, verifier: Verifier, sources: Rows) -> None:
        network = verifier.network
        self.device = network.device
        self.conventions = verifier.conventions
        self._decoder = network.decoder
        self._controllers = [constraints(self.conventions) for _ in sources]
        present = present_mask([len(source) for source in sources], self.device)
        self._memory = network.memorize(pad_rows(sources, 0, self.device), present)
        like = self._memory.layers[0][0]
        self._cache = Cache(network.config.decoder, len(sources), verifier.max_len + 1, like)

    def score(self, outputs: Rows, draft: Tensor) -> Tensor:
        """The logits [B, K + 1, vocabulary] for each slot of `draft` [B, K] and for the next one.

        Tokens that may not be emitted get -inf. All of each output but its last token must have
        been fed before.
        """
        tokens = torch.cat([self.last_tokens(outputs), draft.clamp(min=0)], dim=1)
        logits = self.feed(tokens, [len(output) for output in outputs])
        for token in self.conventions.banned:
            logits[:, :, token] = -torch.inf
        if self.conventions.min_len and not all(outputs):
            empty = [row for row, output in enumerate(outputs) if not output]
            logits[empty, 0, self.conventions.eos] = -torch.inf
        if any(self._controllers):
            apply_controllers(self._controllers, outputs, draft, logits)
        return logits

    def last_tokens(self, outputs: Rows) -> Tensor:
        """[B, 1]"""
        rows = [output[-1:] or [self.conventions.start] for output in outputs]
        return torch.tensor(rows, device=self.device)

    def feed(self, tokens: Tensor, starts: Sequence[int], layers: int | None = None) -> Tensor:
        """Run `tokens` [B, T] from each row's position in `starts`, through the first `layers`."""
        count, capacity = tokens.size(1), self._cache.capacity
        positions = torch.tensor([[start] for start in starts], device=self.device)
        positions = positions + torch.arange(count, device=self.device)
        span = max(starts) + count
        if span > capacity:
            # Tokens past the length limit share the cache's spare last position. What follows
            # them is never emitted.
            positions, span = positions.clamp_(max=capacity - 1), capacity
        return self._decoder(tokens, positions, span, self._memory, self._cache, layers)

    def keep(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.device)
        self._controllers = [self._controllers[row] for row in rows]
        self._memory = self._memory.select(index)
        self._cache.keep(index)
