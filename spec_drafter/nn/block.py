"""The block drafter's network (Xia et al. 2023): a prefix and K masks in, K tokens out."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.nn.cache import Memory
from spec_drafter.nn.config import TransformerConfig
from spec_drafter.nn.padding import padding_bias
from spec_drafter.nn.previous_token import PreviousTokenHead
from spec_drafter.nn.transformer import Decoder, EncoderDecoder


@dataclass(frozen=True, kw_only=True)
class BlockConfig(TransformerConfig):
    block_size: int  # as trained
    mask_token: int
    copy_source: bool  # whether a mask is embedded as a mix of the source's embeddings
    start_token: int  # what precedes the first output token
    shift_input: bool  # whether each position reads the token before it
    previous_token_width: int  # of the previous-token head, or 0 for none


@dataclass(frozen=True)
class BlockSource:
    """All that the decoder needs of the source, computed once per sentence."""

    memory: Memory
    embeddings: Tensor  # [B, S, width], tokens alone
    copy_keys: Tensor  # [B, width, S], tokens plus positions

    def select(self, rows: Tensor) -> "BlockSource":
        return BlockSource(self.memory.select(rows), self.embeddings[rows], self.copy_keys[rows])


class BlockDecoder(Decoder):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__(config.decoder, config.encoder.width)
        width = config.decoder.width
        self.mask_token = config.mask_token
        self.start_token = config.start_token
        self.shift_input = config.shift_input
        hidden = config.previous_token_width
        self.previous_token_head = PreviousTokenHead(width, hidden) if hidden else None
        self.copy_attn = nn.Linear(width, width, bias=False) if config.copy_source else None

    def forward(self, tokens: Tensor, present: Tensor | None, source: BlockSource) -> Tensor:
        """[B, T] -> states [B, T, width]. Every position sees every `present` one.

        The caller applies `predict` to the few states that it needs.
        """
        if self.shift_input:
            tokens = self.preceding(tokens)
        positions = self.embed_positions.leading(tokens.size(1))
        x = self.embed_tokens(tokens)
        if self.copy_attn is not None:
            scores = self.copy_attn(positions) @ source.copy_keys  # [B, T, S], unscaled
            if source.memory.bias is not None:
                scores = scores + source.memory.bias[:, 0]
            copied = scores.softmax(-1) @ source.embeddings
            x = torch.where((tokens == self.mask_token)[..., None], copied, x)
        bias = padding_bias(present, x.dtype)
        for depth, layer in enumerate(self.layers):
            x = x + positions if depth else self.enter(x + positions)
            x = layer(x, bias, source.memory.layers[depth], source.memory.bias)
        return self.leave(x)

    def predict(self, states: Tensor, previous: Tensor) -> Tensor:
        """The logits for `states` [..., width], which follow the tokens `previous` [...]."""
        if self.previous_token_head is not None:
            states = self.previous_token_head(states, self.embed_tokens(previous))
        return self.output_projection(states)

    def preceding(self, tokens: Tensor) -> Tensor:
        """[B, T] -> the token before each, [B, T]."""
        return F.pad(tokens[:, :-1], (1, 0), value=self.start_token)


class BlockNetwork(EncoderDecoder[BlockDecoder]):
    config: BlockConfig

    def __init__(self, config: BlockConfig) -> None:
        super().__init__(config, BlockDecoder(config))

    def encode(self, tokens: Tensor, present: Tensor | None) -> BlockSource:
        embeddings = self.encoder.embed_tokens(tokens)
        copy_keys = embeddings + self.encoder.embed_positions.leading(tokens.size(1))
        return BlockSource(self.memorize(tokens, present), embeddings, copy_keys.transpose(1, 2))
