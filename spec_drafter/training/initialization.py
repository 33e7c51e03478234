"""A drafter's first weights: random, or a verifier's."""

import logging
import re

import torch
from torch import nn

from spec_drafter.errors import SpecDrafterError, blaming
from spec_drafter.loading.checkpoint import Weights, read_checkpoint
from spec_drafter.loading.weights import from_fairseq, require_shapes
from spec_drafter.nn.block import BlockNetwork
from spec_drafter.nn.positions import PositionEmbedding

logger = logging.getLogger(__name__)

_BERT_STD = 0.02


@torch.no_grad()
def initialize_randomly(network: BlockNetwork, like_bert: bool) -> None:
    for name, module in network.named_modules():
        if not isinstance(module, nn.Linear | nn.Embedding | PositionEmbedding):
            continue
        if not isinstance(module.weight, nn.Parameter):  # sinusoids
            continue
        if like_bert:
            nn.init.normal_(module.weight, std=_BERT_STD)
        elif isinstance(module, nn.Linear) and not name.endswith("output_projection"):
            nn.init.xavier_uniform_(module.weight)
        else:
            nn.init.normal_(module.weight, std=module.weight.size(1) ** -0.5)
        if isinstance(module, nn.Linear) and module.bias is not None:
            module.bias.zero_()


def initialize_from_verifier(network: BlockNetwork, side: str, path: str) -> None:
    weights = from_fairseq(read_checkpoint(path).weights)
    with blaming(path):
        copy_stack(network, side, weights)


@torch.no_grad()
def copy_stack(network: BlockNetwork, side: str, weights: Weights) -> None:
    """Copy into the network's "encoder" or "decoder" each parameter that `weights` has for it."""
    own = {
        name: tensor for name, tensor in network.state_dict().items() if name.startswith(f"{side}.")
    }
    weights = _spread_layers(weights, side, getattr(network.config, side).layers)
    shared = {name: weights[name] for name in own if name in weights}
    if not shared:
        raise SpecDrafterError(f"no {side} parameters to initialise from")
    if (positions := f"{side}.embed_positions.weight") in shared:  # the limits may differ
        rows = min(len(own[positions]), len(shared[positions]))
        own[positions], shared[positions] = own[positions][:rows], shared[positions][:rows]
    require_shapes(shared, own)
    for name, tensor in shared.items():
        own[name].copy_(tensor)
    logger.info(f"initialised {len(shared)} of the {side}'s {len(own)} parameter tensors")


def _spread_layers(weights: Weights, side: str, wanted: int) -> Weights:
    """Of a deeper stack, keep evenly spaced layers from the first to the last."""
    pattern = re.compile(rf"{side}\.layers\.(\d+)\.(.*)")
    matches = {name: match for name in weights if (match := pattern.fullmatch(name))}
    depth = 1 + max((int(match[1]) for match in matches.values()), default=-1)
    if depth <= wanted:
        return weights
    kept = torch.linspace(0, depth - 1, wanted).round().long().tolist()
    spread = {name: tensor for name, tensor in weights.items() if name not in matches}
    for name, match in matches.items():
        if int(match[1]) in kept:
            spread[f"{side}.layers.{kept.index(int(match[1]))}.{match[2]}"] = weights[name]
    return spread
