"""Multi-head attention. Projections of the same input are fused into one product."""

import torch.nn.functional as F
from torch import Tensor, nn

from spec_drafter.nn.cache import KeysValues, LayerCache
from spec_drafter.nn.config import StackConfig


class Attention(nn.Module):
    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.head_shape = (config.heads, config.head_width)
        self.inner_width = config.heads * config.head_width
        self.scale = config.attention_scale
        self.dropout = config.attention_dropout
        self.out_proj = nn.Linear(self.inner_width, config.width, bias=config.bias)

    def attend(self, queries: Tensor, keys_values: KeysValues, bias: Tensor | None) -> Tensor:
        """[B, T, H, head width] -> [B, T, width]"""
        mixed = F.scaled_dot_product_attention(
            queries.transpose(1, 2),
            *keys_values,
            attn_mask=bias,
            dropout_p=self.dropout if self.training else 0.0,
            scale=self.scale,
        )
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.qkv_proj = nn.Linear(config.width, 3 * self.inner_width, bias=config.bias)

    def forward(self, x: Tensor, bias: Tensor | None, cache: LayerCache | None) -> Tensor:
        qkv = self.qkv_proj(x).view(*x.shape[:2], 3, *self.head_shape)
        if cache is not None:
            return self.attend(qkv[:, :, 0], cache.update(qkv[:, :, 1:]), bias)
        queries, keys, values = qkv.unbind(2)
        return self.attend(queries, (keys.transpose(1, 2), values.transpose(1, 2)), bias)


class CrossAttention(Attention):
    def __init__(self, config: StackConfig, source_width: int) -> None:
        super().__init__(config)
        self.q_proj = nn.Linear(config.width, self.inner_width, bias=config.bias)
        self.kv_proj = nn.Linear(source_width, 2 * self.inner_width, bias=config.bias)

    def project_source(self, source: Tensor) -> KeysValues:
        kv = self.kv_proj(source).view(*source.shape[:2], 2, *self.head_shape)
        keys, values = kv.permute(2, 0, 3, 1, 4).contiguous().unbind()
        return keys, values

    def forward(self, x: Tensor, source: KeysValues, bias: Tensor | None) -> Tensor:
        return self.attend(self.q_proj(x).view(*x.shape[:2], *self.head_shape), source, bias)
