"""The autoregressive encoder-decoder, and the parts that drafters share with it."""

from itertools import islice
from typing import Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.nn.cache import Cache, Memory
from spec_drafter.nn.config import StackConfig, TransformerConfig
from spec_drafter.nn.layers import DecoderLayer, EncoderLayer, make_norm
from spec_drafter.nn.padding import attention_bias, padding_bias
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

    def forward(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        """[B, S], padded on the right -> [B, S, width]"""
        x = self.enter(self.embed(tokens) + self.embed_positions.leading(tokens.size(1)))
        if self.relative_positions is not None:
            positions = torch.arange(tokens.size(1), device=x.device)[None]
            relative = self.relative_positions(positions, tokens.size(1))
            bias = relative if bias is None else relative + bias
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

    def memorize(self, source: Tensor, bias: Tensor | None) -> Memory:
        layers = (layer for layer in self.layers if isinstance(layer, DecoderLayer))
        return Memory([layer.encoder_attn.project_source(source) for layer in layers], bias)


class CausalDecoder(Decoder):
    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        span: int,
        memory: Memory,
        cache: Cache,
        layers: int | None = None,
    ) -> Tensor:
        """The logits [B, T, vocabulary] of what follows each of `tokens` [B, T].

        Each row has its own `positions` [B, T], all below `span`. A token sees itself and whatever
        the cache holds at earlier positions. With `layers`, only that many run before the output.
        """
        x = self.enter(self.embed(tokens) + self.embed_positions(positions))
        visible = torch.arange(span, device=x.device) <= positions[:, None, :, None]
        bias = attention_bias(visible, x.dtype)  # [B, 1, T, span]
        if self.relative_positions is not None:
            bias = bias + self.relative_positions(positions, span)
        stack = zip(self.layers, memory.layers, cache.open(positions, span), strict=True)
        for layer, source, layer_cache in islice(stack, layers):
            x = layer(x, bias, source, memory.bias, layer_cache)
        x, scale = self.leave(x), self.config.output_scale
        return self.output_projection(x if scale == 1 else x * scale)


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

    def memorize(self, tokens: Tensor, present: Tensor | None) -> Memory:
        """Encode source `tokens` [B, S]; `present` is false on the padding at their right."""
        bias = padding_bias(present, self.dtype)
        return self.decoder.memorize(self.encoder(tokens, bias), bias)


class Transformer(EncoderDecoder[CausalDecoder]):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config, CausalDecoder(config.decoder, config.encoder.width))
