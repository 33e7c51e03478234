"""From the models that a user names to networks on a runtime."""

import json
import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, cast

from spec_drafter.drafters.block import BlockDrafter
from spec_drafter.drafters.interface import CallSetup, Drafter, DrafterFactory, Loading
from spec_drafter.drafters.lists import prepare_list
from spec_drafter.drafters.names import DrafterName, parse
from spec_drafter.drafters.none import NoDrafter
from spec_drafter.loading.fairseq.dictionaries import load_tokenizer
from spec_drafter.loading.fairseq.models import fairseq_generation, load_block_network
from spec_drafter.loading.model import Markers, Model, Network
from spec_drafter.loading.names import load_model, open_checkpoint
from spec_drafter.loading.rounding import rounded
from spec_drafter.options import Options, StrPath
from spec_drafter.pipeline.generation_config import configured, search_warning
from spec_drafter.runtime.ensemble import Ensemble
from spec_drafter.runtime.interface import Runtime, Verifier
from spec_drafter.runtime.selection import select_runtime
from spec_drafter.search.own import OwnRule
from spec_drafter.search.unverified import NoVerifier
from spec_drafter.text.alphabet import Alphabet
from spec_drafter.text.chat import Chat
from spec_drafter.text.directions import as_described, with_task_prefix
from spec_drafter.text.fairseq_tokenizer import FairseqTokenizer
from spec_drafter.text.languages import Reframed
from spec_drafter.text.layer import TextLayer
from spec_drafter.text.modes import Task, languages_of, task_of, unknown_purpose

logger = logging.getLogger(__name__)

_MOST_KEPT = 64  # drafters or rules. A server's clients could ask for any number of different ones.


class LoadedModels:
    """A verifier and its drafters, with the options that they were loaded with."""

    def __init__(
        self,
        model: Model,
        options: Options,
        verifier: Verifier | None,
        drafter_for: DrafterFactory | None,
        setup_seconds: Callable[[], float] = float,
        drafters: Sequence[DrafterName] = (),
    ) -> None:
        """Without `verifier`, `model` is a drafter that decodes alone.

        It does not keep `model`, so that the runtime's copy of the weights is the only one.
        """
        self.options, self.drafters, self.setup_seconds = options, drafters, setup_seconds
        self.verifies, self.drafts = verifier is not None, drafter_for is not None
        self.verifier = verifier or cast(Verifier, NoVerifier())
        self.config = model.network.config if verifier is None else verifier.config
        self.languages = as_described(model.languages, options)
        self._alphabet, self._has_explained = Alphabet(model.tokenizer), False
        self.name: StrPath | None = None  # of the verifier, if it was loaded by one
        self.aligning_heads = model.aligning_heads
        identities = [network.identity for network in (model.network, *model.others)]
        self.identity = identities if all(identities) else None  # for the cache folder
        self._tokenizer, self._chat = model.tokenizer, model.chat
        self._generation = model.generation
        self._drafter_for = drafter_for or (lambda setup: NoDrafter())
        self._kept: dict[object, Any] = {}
        setup = self.setup(options)
        self.tokenizer, self.generation = setup.tokenizer, setup.generation

    @classmethod
    def load(cls, verifier: StrPath, drafter: object, options: Options) -> "LoadedModels":
        runtime = select_runtime(options)
        model = load_model(verifier, options)
        if (advice := search_warning(model.generation, options)) is not None:
            logger.warning(f"{verifier} {advice}")
        models = cls.of(model, drafter, options, runtime)
        models.name = verifier
        task, languages = models.task(models.options), models.languages
        if task.mode == "raw" and languages.assumes_source:
            logger.warning(
                f"warning: {verifier}: without --source-lang, the input is tagged as "
                f"{languages.source}"
            )
        return models

    @classmethod
    def of(
        cls, model: Model, drafter: object, options: Options, runtime: Runtime
    ) -> "LoadedModels":
        options = with_task_prefix(options, model.languages, None)
        # The drafters come first: they may read the verifier's weights, which a runtime changes.
        names = parse(drafter)
        prepared = prepare_list(Loading(model, runtime, options), names)
        networks, markers = [model.network, *model.others], model.generation.markers
        verifier = verifier_of(networks, runtime, options, prepared.reads_states, markers)
        drafter_for = prepared.for_call if names else None
        return cls(model, options, verifier, drafter_for, runtime.setup_seconds, names)

    @classmethod
    def unverified(cls, name: StrPath, options: Options) -> "LoadedModels":
        """A block drafter alone, whose every draft is accepted."""
        runtime, checkpoint = select_runtime(options), open_checkpoint(name)
        network: Network[Any] = load_block_network(checkpoint)
        drafter = BlockDrafter(runtime.block(network), network.config, options.fixed_block_size)
        model = Model(
            network, load_tokenizer(checkpoint, options), fairseq_generation(network.config)
        )
        return cls(
            model, options, None, lambda setup: drafter, drafters=[DrafterName("trained", name)]
        )

    def with_block_size(self, size: int | None) -> "LoadedModels":
        """The same weights with drafts of a fixed size. None is the drafter's own."""
        other = copy(self)
        other.options = replace(self.options, block_size=size)
        return other

    def task(self, options: Options) -> Task:
        return task_of(options, self.languages, self._is_subwords(""))

    def explain(self, task: Task) -> None:
        """Say, once, that a mode was only a guess."""
        if task.is_guess and not self._has_explained:
            self._has_explained = True
            logger.warning(unknown_purpose(self.languages))

    def _is_subwords(self, line: str) -> bool:
        return isinstance(self._tokenizer, FairseqTokenizer) and self._tokenizer.is_subwords(line)

    def text_layer(self, setup: CallSetup) -> TextLayer:
        options, generation = setup.options, setup.generation
        return TextLayer(
            self.task(options),
            options,
            setup.tokenizer,
            self._alphabet,
            framing={generation.start, generation.forced_first, *generation.ends},
            is_prompt=generation.prompted,
            is_subwords=self._is_subwords if options.mode == "auto" else lambda line: False,
        )

    def setup(self, options: Options) -> CallSetup:
        """The model's own tokenizer and generation settings, as `options` change them."""
        tokenizer, own, task = self._tokenizer, self._generation, self.task(options)
        # Loading has dealt with its own languages, even those that the model has no tags for.
        loaded = self.options
        source = options.source_lang if options.source_lang != loaded.source_lang else None
        target = options.target_lang if options.target_lang != loaded.target_lang else None
        pair = options.source_lang, options.target_lang
        if self._chat.takes_languages:  # Without its template, such a model does not translate.
            pair = pair if any(pair) else languages_of(options, self.languages)
            options = replace(options, chat=options.chat or any(pair) or task.mode != "raw")
        elif (framing := self.languages.framing(source, target)) is not None:
            tokenizer = Reframed(tokenizer, framing)
            own = replace(
                own, start=framing.start, eos=framing.end, forced_first=framing.forced_first
            )
        if options.chat:
            tokenizer = Chat(tokenizer, self._chat, options, pair, thinks=not task.keeps_spans)
        generation = configured(own, options, self.config, tokenizer.unknown, task.mode)
        return CallSetup(tokenizer, generation, options, self.verifier)

    def drafter(self, setup: CallSetup) -> Drafter:
        """Calls get the same object where they can, so that they are drafted for together."""
        options = setup.options
        languages = options.source_lang, options.target_lang
        around = options.source_prefix, options.source_suffix, options.chat, options.system_prompt
        template = setup.tokenizer.leading, setup.tokenizer.trailing
        key = options.is_strict, options.sampling, options.block_size, languages, around, template
        return self.once(key, lambda: self._drafter_for(setup))

    def own_rule(self, options: Options) -> OwnRule | None:
        """It is made once, so a later edit of its file changes no running program."""
        if not options.has_own_rule:
            return None
        name = options.acceptance if isinstance(options.acceptance, str) else id(options.acceptance)
        parameters = json.dumps(options.acceptance_option, default=id)
        return self.once((name, parameters), lambda: OwnRule.of(options))

    def once(self, key: object, make: Callable[[], Any]) -> Any:
        """What `make` gave for an earlier call with this key, or gives now."""
        if (made := self._kept.get(key)) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            made = self._kept[key] = make()
        return made


def verifier_of(
    networks: Sequence[Network[Any]],
    runtime: Runtime,
    options: Options,
    keep_states: bool = False,
    markers: Markers | None = None,
) -> Verifier:
    """Several networks are an ensemble, of which only the first keeps states."""
    first, *others = (rounded(each, options.round_weights) for each in networks)
    verifier = runtime.verifier(first, keep_states=keep_states, markers=markers)
    members = [runtime.verifier(other, markers=markers) for other in others]
    return Ensemble([verifier, *members]) if members else verifier
