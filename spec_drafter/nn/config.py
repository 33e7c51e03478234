"""The shape of a network, whichever toolkit trained it."""

from dataclasses import dataclass
from typing import Literal

Positions = Literal["learned", "sinusoidal", "relative", "none"]


@dataclass(frozen=True, kw_only=True)
class StackConfig:
    """An encoder or a decoder."""

    vocab_size: int
    layers: int
    width: int
    ffn_width: int
    heads: int
    head_width: int
    activation: str
    gated: bool = False  # the activation multiplies a second projection
    bias: bool = True
    attention_scale: float | None = None  # by default, 1 / sqrt(head_width)

    max_positions: int
    positions: Positions
    first_position: int = 0  # the row of the position table that the first token reads
    relative_buckets: int = 0
    relative_max_distance: int = 0

    embedding_scale: float = 1.0
    output_scale: float = 1.0
    output_bias: bool = False

    rms_norm: bool = False
    norm_epsilon: float = 1e-5
    embedding_norm: bool = False
    pre_norm: bool = False
    final_norm: bool = False

    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    encoder: StackConfig
    decoder: StackConfig
    share_input_embeddings: bool  # between encoder and decoder
    share_output_embeddings: bool  # between the decoder's input and output

    @property
    def vocab_sizes(self) -> tuple[int, int]:
        return self.encoder.vocab_size, self.decoder.vocab_size
