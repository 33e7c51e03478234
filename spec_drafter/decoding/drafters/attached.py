"""Drafting from the verifier's own states."""

from torch import Tensor

from spec_drafter.backends.base import Backend
from spec_drafter.decoding.drafters.base import Draft, Draw, Reading, roll_out
from spec_drafter.decoding.hypothesis import Rows
from spec_drafter.decoding.verifier import Verification, newest_inputs
from spec_drafter.errors import SpecDrafterError
from spec_drafter.nn.attached import AttachedNetwork, AttachedSource
from spec_drafter.nn.cache import KeysValues, empty_layers, resized
from spec_drafter.nn.padding import pad_rows
from spec_drafter.nn.trees import keep_rows

# The newest tokens and their positions, the verifier's states, the source, and the cache.
Inputs = tuple[Tensor, Tensor, Tensor, AttachedSource, list[KeysValues]]


class AttachedDrafter:
    def __init__(self, network: AttachedNetwork, block_size: int | None, backend: Backend) -> None:
        self.size = block_size or network.config.block_size
        if self.size > network.config.block_size:
            raise SpecDrafterError(
                f"--block-size {self.size}: this drafter was trained for blocks of up to "
                f"{network.config.block_size}"
            )
        self.network = backend.prepare(network)
        name = f"{network.config} {self.size}"
        self.read_source = backend.compile(network.read_source, network, f"source {name}")
        self.states = backend.compile(self._states, network, f"states {name}")
        self.best_draft = backend.compile(self._best_draft, network, f"draft {name}")

    def start(self, sources: Rows, verification: Verification) -> "AttachedDrafting":
        return AttachedDrafting(self, verification)

    def _states(self, inputs: Inputs) -> Tensor:
        tokens, positions, verifier_states, source, cache = inputs
        return self.network.next_block(
            tokens, positions, verifier_states, source.memory, cache, self.size
        )

    def _best_draft(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        return self.choose(self._states(inputs), inputs, None)[:2]

    def choose(self, states: Tensor, inputs: Inputs, draw: Draw | None) -> Draft:
        tokens, positions, _, (memory, among), cache = inputs
        slots, first = states.split([1] * self.size, dim=1), positions[:, -1:]

        def logits_at(slot: int, previous: Tensor) -> Tensor:
            view = self.network.view(first + slot, memory, cache)
            return self.network.predict(slots[slot], previous, view, among)

        draft = roll_out(logits_at, tokens[:, -1:], self.size, draw, among.tokens)
        if draft.probs is None:
            return draft
        probs = draft.probs.new_zeros(*draft.tokens.shape, len(self.network.embeddings))
        places = among.tokens[:, None].expand_as(draft.probs)
        return draft._replace(probs=probs.scatter_add_(2, places, draft.probs))


class AttachedDrafting:
    def __init__(self, drafter: AttachedDrafter, verification: Verification) -> None:
        self._drafter = drafter
        self._verification = verification
        present, states = verification.memory.present, verification.source_states
        tokens = pad_rows(verification.sources, 0, verification.device, present.size(1))
        self._source = drafter.read_source(tokens, present, states)
        self._cache = empty_layers(drafter.network.config.stack, len(tokens), states)
        self._reading = Reading(len(tokens))

    def inputs(self, outputs: Rows) -> Inputs:
        verification = self._verification
        span = max(map(len, outputs)) + 1 + self._drafter.size
        if span > self._cache[0][0].size(2):
            self._cache = resized(self._cache, span)
        count = verification.verifier.backend.padded_draft(self._reading.catch_up(outputs))
        newest = newest_inputs(outputs, verification.conventions.start, count, verification.device)
        return *newest, verification.cache.states, self._source, self._cache

    def propose(self, outputs: Rows, draw: Draw | None) -> Draft:
        inputs, drafter = self.inputs(outputs), self._drafter
        if draw is None:
            return Draft(*drafter.best_draft(inputs))
        return drafter.choose(drafter.states(inputs), inputs, draw)

    def keep(self, rows: list[int]) -> None:
        self._source, self._cache = keep_rows((self._source, self._cache), rows)
        self._reading.keep(rows)
