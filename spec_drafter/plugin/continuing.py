"""An attached drafter's first weights from a trained one, so that it need not learn all anew."""

import torch
from torch import Tensor

from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.attached import ATTACHED, ATTACHED_DEFAULTS, load_attached_network
from spec_drafter.loading.fingerprint import check_verifier
from spec_drafter.loading.model import Model
from spec_drafter.loading.names import is_checkpoint, open_checkpoint
from spec_drafter.nn.attached import AttachedNetwork
from spec_drafter.options import flag

_MAY_DIFFER = ("block_size", "shortlist_size")


@torch.no_grad()
def continue_attached(network: AttachedNetwork, path: str, verifier: Model) -> None:
    """Take the weights of the drafter at `path`. `network` keeps its block size and shortlist."""
    given = f"--init-decoder-from {path}"
    checkpoint = open_checkpoint(path) if is_checkpoint(path) else None
    if checkpoint is None or checkpoint.settings.get("arch") != ATTACHED:
        raise SpecDrafterError(
            f"{given} is neither the --verifier-path nor an attached drafter's checkpoint or folder"
        )
    check_verifier(checkpoint, verifier)
    trained = load_attached_network(checkpoint, verifier)
    if _layer_sizes(trained.module) != _layer_sizes(network):
        sizes = (
            f"{flag(name)} {checkpoint.settings.get(name, default)}"
            for name, default in ATTACHED_DEFAULTS.items()
            if name not in _MAY_DIFFER
        )
        raise SpecDrafterError(f"{given} has other sizes than the drafter; give {' '.join(sizes)}")

    # A slot past the trained block starts as the last one of that block.
    slots = torch.arange(network.config.block_size).clamp(max=trained.config.block_size - 1)
    adapted = {
        "embed_slots": trained.module.embed_slots[slots],
        "shortlist": network.shortlist,
        "shortlist_bias": _shortlist_bias(network, trained.module),
    }
    network.load_state_dict(checkpoint.weights | adapted)


def _layer_sizes(network: AttachedNetwork) -> tuple[int, ...]:
    config, stack = network.config, network.config.stack
    head = config.sequential_layers, config.previous_token_width
    return stack.layers, stack.width, stack.ffn_width, stack.heads, *head


def _shortlist_bias(network: AttachedNetwork, trained: AttachedNetwork) -> Tensor:
    """A token keeps its trained bias. A new token keeps its own, moved as far as the others are."""
    own = network.shortlist_bias
    by_token = torch.full((network.vocab_size,), torch.nan)
    by_token[trained.shortlist] = trained.shortlist_bias
    known = by_token[network.shortlist]
    shift = (known - own).nanmean().nan_to_num()
    return torch.where(known.isnan(), own + shift, known)
