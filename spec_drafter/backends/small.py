"""Small networks on a CPU, one sentence at a time.

Their time goes on Python and on the fixed cost of each operation, so each stack runs as one ONNX
Runtime graph. A call that no graph was traced for, such as a padded batch, runs in PyTorch.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from spec_drafter.backends.graphs import Graph
from spec_drafter.nn.block import BlockDecoder, BlockSource
from spec_drafter.nn.cache import Cache, KeysValues, Memory
from spec_drafter.nn.config import StackConfig
from spec_drafter.nn.transformer import CausalDecoder, EncoderDecoder

# A larger network is bound by reading its weights, which the graphs would hold a second time.
MAX_PARAMETERS = 20_000_000
_EXAMPLE = torch.tensor([[0, 1]])


def suits(network: EncoderDecoder[Any]) -> bool:
    config = network.config
    traceable = not config.decoder.rms_norm
    long_enough = min(config.encoder.max_positions, config.decoder.max_positions) > 2
    small = sum(weight.numel() for weight in network.parameters()) <= MAX_PARAMETERS
    return traceable and long_enough and small


def install_graphs(network: EncoderDecoder[Any]) -> None:
    _encoder(network)
    if isinstance(network.decoder, BlockDecoder):
        _block_decoder(network.decoder)
    else:
        _causal_decoder(network.decoder)


def _encoder(network: EncoderDecoder[Any]) -> None:
    eager = network.memorize
    graph = Graph(
        network, lambda tokens: tuple(chain(*eager(tokens, None).layers)), [(_EXAMPLE, 1)]
    )

    def memorize(tokens: Tensor, present: Tensor | None) -> Memory:
        return _memory(graph(tokens)) if len(tokens) == 1 else eager(tokens, present)

    network.memorize = memorize  # type: ignore[method-assign]


def _causal_decoder(decoder: CausalDecoder) -> None:
    eager, config = decoder.forward, decoder.config

    def traced(
        tokens: Tensor, positions: Tensor, past: Tensor, *source: Tensor
    ) -> tuple[Tensor, ...]:
        cache = _TracedCache(past)
        logits = eager(tokens, positions, past.size(1), _memory(source), cache)  # type: ignore[arg-type]
        return logits, torch.stack([layer.written for layer in cache.layers])

    past = torch.zeros(config.layers, 3, 2, config.heads, config.head_width)
    inputs = [(_EXAMPLE, 1), (_EXAMPLE.clone(), 1), (past, 1), *_example_source(config)]
    graph = Graph(decoder, traced, inputs)

    def forward(
        tokens: Tensor,
        positions: Tensor,
        span: int,
        memory: Memory,
        cache: Cache,
        layers: int | None = None,
    ) -> Tensor:
        if len(tokens) > 1 or memory.bias is not None or layers is not None:
            return eager(tokens, positions, span, memory, cache, layers)
        past = cache.reveal(span)[:, 0]  # [layers, span, 2, H, head width]
        logits, written = graph(tokens, positions, past, *chain(*memory.layers))
        past.index_copy_(1, positions[0], written)
        return logits

    decoder.forward = forward  # type: ignore[method-assign]


def _block_decoder(decoder: BlockDecoder) -> None:
    eager, eager_predict, width = decoder.forward, decoder.predict, decoder.config.width

    def traced(tokens: Tensor, embeddings: Tensor, keys: Tensor, *source: Tensor) -> tuple[Tensor]:
        return (eager(tokens, None, BlockSource(_memory(source), embeddings, keys)),)

    inputs = [(_EXAMPLE, 1), (torch.zeros(1, 3, width), 1), (torch.zeros(1, width, 3), 2)]
    graph = Graph(decoder, traced, [*inputs, *_example_source(decoder.config)])

    def forward(tokens: Tensor, present: Tensor | None, source: BlockSource) -> Tensor:
        if len(tokens) > 1 or source.memory.bias is not None:
            return eager(tokens, present, source)
        return graph(tokens, source.embeddings, source.copy_keys, *chain(*source.memory.layers))[0]

    decoder.forward = forward  # type: ignore[method-assign]
    if decoder.previous_token_head is not None:
        slot = [(torch.zeros(1, width), 0), (_EXAMPLE[:, 0], 0)]
        head = Graph(decoder, lambda *inputs: (eager_predict(*inputs),), slot)
        decoder.predict = lambda states, previous: head(states, previous)[0]  # type: ignore[method-assign]


def _example_source(config: StackConfig) -> list[tuple[Tensor, int]]:
    return [
        (torch.zeros(1, config.heads, 3, config.head_width), 2) for _ in range(2 * config.layers)
    ]


def _memory(keys_and_values: Sequence[Tensor]) -> Memory:
    return Memory(list(zip(keys_and_values[::2], keys_and_values[1::2], strict=True)), None)


class _TracedCache:
    """A `Cache` for one row that changes nothing in place: a graph returns what it would write."""

    def __init__(self, past: Tensor) -> None:
        self._past = past

    def open(self, positions: Tensor, span: int) -> "list[_TracedLayerCache]":
        self.layers = [_TracedLayerCache(past, positions[0]) for past in self._past.unbind()]
        return self.layers


class _TracedLayerCache:
    def __init__(self, past: Tensor, positions: Tensor) -> None:
        self._past = past
        self._positions = positions

    def update(self, keys_values: Tensor) -> KeysValues:
        self.written = keys_values[0]
        visible = self._past.index_put((self._positions,), self.written)
        keys, values = visible.permute(1, 2, 0, 3)[:, None].unbind()
        return keys, values
