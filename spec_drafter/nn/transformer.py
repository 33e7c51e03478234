"""The autoregressive encoder-decoder, and the parts that drafters share with it."""

from collections.abc import Sequence
from copy import copy
from typing import Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.nn.cache import Cache, Memory, Past, open_layers, row_index
from spec_drafter.nn.config import StackConfig, TransformerConfig
from spec_drafter.nn.layers import DecoderLayer, EncoderLayer, make_norm, normalized
from spec_drafter.nn.padding import causal_bias, padding_bias
from spec_drafter.nn.positions import PositionEmbedding, RelativePositions


class Stack(nn.Module):
    """What comes before and after the layers of an encoder or a decoder."""

    def __init__(self, config: StackConfig, causal: bool) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.width)
        self.embed_positions = PositionEmbedding(config)
        relative = config.positions == "relative"
        self.relative_positions = RelativePositions(config, causal) if relative else None
        self.layernorm_embedding = make_norm(config) if config.embedding_norm else None
        self.layer_norm = make_norm(config) if config.final_norm else None

    def embed(self, tokens: Tensor) -> Tensor:
        scale = self.config.embedding_scale
        return self.embed_tokens(tokens) if scale == 1 else self.embed_tokens(tokens) * scale

    def enter(self, x: Tensor) -> Tensor:
        if self.layernorm_embedding is not None:
            x = self.layernorm_embedding(x)
        return F.dropout(x, self.config.dropout) if self.training else x

    def leave(self, x: Tensor) -> Tensor:
        return x if self.layer_norm is None else self.layer_norm(x)


class Encoder(Stack):
    def __init__(self, config: StackConfig) -> None:
        super().__init__(config, causal=False)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.layers))

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """[B, S], padded on the right -> [B, S, width]"""
        x = self.enter(self.embed(tokens) + self.embed_positions.leading(tokens.size(1)))
        bias = padding_bias(present, x.dtype)
        if self.relative_positions is not None:
            positions = torch.arange(tokens.size(1), device=x.device)[None]
            bias = bias + self.relative_positions(positions, tokens.size(1))
        for layer in self.layers:
            x = layer(x, bias)
        return self.leave(x)


class Decoder(Stack):
    """The weights of a decoder. Subclasses decide what each position may see."""

    def __init__(self, config: StackConfig, source_width: int) -> None:
        super().__init__(config, causal=True)
        self.layers = nn.ModuleList(
            DecoderLayer(config, source_width) for _ in range(config.layers)
        )
        self.output_projection = nn.Linear(config.width, config.vocab_size, bias=config.output_bias)

    def memorize(self, source: Tensor, present: Tensor) -> Memory:
        layers = (layer for layer in self.layers if isinstance(layer, DecoderLayer))
        return Memory([layer.encoder_attn.project_source(source) for layer in layers], present)


class CausalDecoder(Decoder):
    def forward(self, tokens: Tensor, positions: Tensor, memory: Memory, cache: Cache) -> Tensor:
        """The logits [B, T, vocabulary] of what follows each of `tokens` [B, T].

        Each row has its own `positions` [B, T]. A token sees itself and whatever the cache holds
        at earlier positions.
        """
        pasts = open_layers(cache.layers, positions, self.config.heads)
        x, states = self.run(tokens, positions, cache.states.size(1), memory, pasts)
        cache.states.index_put_(row_index(positions), states)
        scale = self.config.output_scale
        return self.output_projection(x if scale == 1 else x * scale)

    def run(
        self,
        tokens: Tensor,
        positions: Tensor,
        keys: int,
        memory: Memory,
        pasts: Sequence[Past | None],
    ) -> tuple[Tensor, Tensor]:
        """The output [B, T, width], and the normalised middle and last states side by side."""
        # Only a draft can pass the last position, and what follows it there is never emitted.
        embedded = self.embed_positions(positions.clamp(max=self.config.max_positions - 1))
        x = self.enter(self.embed(tokens) + embedded)
        bias, source_bias = (
            causal_bias(positions, keys, x.dtype),
            padding_bias(memory.present, x.dtype),
        )
        if self.relative_positions is not None:
            bias = bias + self.relative_positions(positions, keys)
        outputs = []
        for layer, source, past in zip(self.layers, memory.layers, pasts, strict=False):
            outputs.append(x := layer(x, bias, source, source_bias, past))
        x, middle = self.leave(x), outputs[(len(outputs) - 1) // 2]
        return x, torch.cat([normalized(state, self.config.width) for state in (middle, x)], dim=2)

    def first_layers(self, count: int) -> "CausalDecoder":
        """A shallower decoder with the same weights, which can use this one's cache."""
        shallow = copy(self)
        shallow._modules = {**self._modules, "layers": self.layers[:count]}
        return shallow


DecoderT = TypeVar("DecoderT", bound=Decoder)


class EncoderDecoder(nn.Module, Generic[DecoderT]):
    def __init__(self, config: TransformerConfig, decoder: DecoderT) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config.encoder)
        self.decoder: DecoderT = decoder
        self.tie_embeddings()

    def tie_embeddings(self) -> None:
        if self.config.share_input_embeddings:
            self.decoder.embed_tokens.weight = self.encoder.embed_tokens.weight
        if self.config.share_output_embeddings:
            self.decoder.output_projection.weight = self.decoder.embed_tokens.weight

    @property
    def device(self) -> torch.device:
        return self.encoder.embed_tokens.weight.device

    @property
    def dtype(self) -> torch.dtype:
        return self.encoder.embed_tokens.weight.dtype

    def memorize(self, tokens: Tensor, present: Tensor) -> tuple[Memory, Tensor]:
        """Encode source `tokens` [B, S]. Also returns the encoder's normalised states."""
        states = self.encoder(tokens, present)
        return self.decoder.memorize(states, present), normalized(states, self.config.encoder.width)


class Transformer(EncoderDecoder[CausalDecoder]):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config, CausalDecoder(config.decoder, config.encoder.width))
