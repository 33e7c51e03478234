"""`--task block_drafting`."""

from dataclasses import dataclass, field
from typing import Any, Optional

from fairseq.tasks import register_task
from fairseq.tasks.translation import TranslationConfig, TranslationTask

from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.fairseq_config import DEFAULT_BLOCK_SIZE
from spec_drafter.options import Options
from spec_drafter.training.block_model import BlockModel
from spec_drafter.training.generator import BlockGenerator
from spec_drafter.training.initialization import initialize_from_verifier


def _flag(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


# fairseq finds a flag's type by matching the text of `Optional[...]`, so `int | None` won't do.
@dataclass
class BlockDraftingConfig(TranslationConfig):
    block_size: Optional[int] = _flag(
        None, f"tokens in a draft (default: {DEFAULT_BLOCK_SIZE} to train, as trained to generate)"
    )
    blocks_per_sentence: int = _flag(1, "blocks to train on for each pass of the encoder")
    noise: str = _flag("block_mask", "how targets are masked; block_mask is the only way")
    start_p: float = _flag(0.5, "the share of wrong masks that glancing reveals at first")
    minus_p: float = _flag(0.2, "how far that share falls")
    total_up: int = _flag(300_000, "the updates over which it falls")
    init_encoder_from: Optional[str] = _flag(None, "a verifier whose encoder to start from")
    init_decoder_from: Optional[str] = _flag(None, "a verifier whose decoder to start from")
    verifier_path: Optional[str] = _flag(None, "generate: the verifier (default: draft alone)")
    beta: Optional[int] = _flag(None, "generate: accept any of the verifier's best BETA tokens")
    tau: Optional[float] = _flag(None, "generate: accept a logit within TAU of the best")


@register_task("block_drafting", dataclass=BlockDraftingConfig)
class BlockDraftingTask(TranslationTask):
    """Train a block drafter on a verifier's outputs, and generate with it."""

    cfg: BlockDraftingConfig
    _is_training = False

    @classmethod
    def setup_task(cls, cfg: BlockDraftingConfig, **kwargs: Any) -> "BlockDraftingTask":
        if cfg.noise != "block_mask":
            raise SpecDrafterError(f"--noise must be block_mask, not {cfg.noise!r}")
        if not (0 <= cfg.start_p < 1 and 0 <= cfg.start_p - cfg.minus_p < 1 and cfg.total_up > 0):
            raise SpecDrafterError(
                "glancing must reveal a share in [0, 1) over at least one update, not "
                f"--start-p {cfg.start_p} --minus-p {cfg.minus_p} --total-up {cfg.total_up}"
            )
        if cfg.blocks_per_sentence < 1:
            raise SpecDrafterError(
                f"--blocks-per-sentence must be 1 or more, not {cfg.blocks_per_sentence}"
            )
        Options(block_size=cfg.block_size, beta=cfg.beta, tau=cfg.tau)  # checks their ranges
        return super().setup_task(cfg, **kwargs)

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> BlockModel:
        model = super().build_model(cfg, from_checkpoint)
        if not isinstance(model, BlockModel):
            raise SpecDrafterError(f"this task needs --arch block, not a {type(model).__name__}")
        if not from_checkpoint:
            self._is_training = True
            model.require_trainable()
            # The encoder comes last, so that it decides embeddings that the two share.
            paths = {"decoder": self.cfg.init_decoder_from, "encoder": self.cfg.init_encoder_from}
            for side, path in paths.items():
                if path is not None:
                    initialize_from_verifier(model.network, side, path)
        return model

    def get_batch_iterator(self, dataset: Any, **kwargs: Any) -> Any:
        # fairseq-fixed drops a last batch whose size is not this multiple. That is harmless in
        # training, but would lose the longest sentences of a validation or test set.
        if dataset is not self.datasets.get(self.cfg.train_subset) or not self._is_training:
            kwargs["required_batch_size_multiple"] = 1
        return super().get_batch_iterator(dataset, **kwargs)

    def glance_share(self, update: int) -> float:
        return self.cfg.start_p - self.cfg.minus_p * min(update / self.cfg.total_up, 1)

    def train_step(
        self,
        sample: dict[str, Any],
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> Any:
        sample = sample | {"glance_share": self.glance_share(update_num)}
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def build_generator(self, models: list[BlockModel], args: Any, **unused: Any) -> BlockGenerator:
        return BlockGenerator(models, args, self.cfg)


@register_task("translation_lev_modified", dataclass=BlockDraftingConfig)
class PublishedBlockDraftingTask(BlockDraftingTask):
    """The same task, under its name in the published SpecDec scripts and checkpoints."""
