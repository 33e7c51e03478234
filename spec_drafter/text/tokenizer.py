"""From a line of text to the tokens that a model reads, and back from those it writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import SUBWORD_FILES, Options, flag
from spec_drafter.text.codecs import SUBWORD_CODECS, Codec, Moses, Presegmented
from spec_drafter.text.vocabulary import EOS, UNK, Vocabulary


class Tokenizer(Protocol):
    unknown: int  # the token for text outside the vocabulary
    leading: int  # special tokens that `encode` puts before the text
    trailing: int  # and after it

    def encode(self, line: str) -> list[int]:
        """The encoder's whole input, special tokens included."""

    def encode_target(self, text: str) -> list[int]:
        """`text` as the start of an output, without special tokens."""

    def decode(self, tokens: Sequence[int]) -> str: ...

    @property
    def source_symbols(self) -> Mapping[int, str]: ...

    @property
    def target_symbols(self) -> Mapping[int, str]: ...


class FairseqTokenizer:
    """Word tokeniser, subword model and dictionary, in the order of `fairseq-interactive`."""

    unknown, leading, trailing = UNK, 0, 1

    def __init__(self, source: Vocabulary, target: Vocabulary, options: Options) -> None:
        self.source = source
        self.target = target
        self.source_symbols = dict(enumerate(source.symbols))
        self.target_symbols = dict(enumerate(target.symbols))
        self.languages = (options.source_lang or "src", options.target_lang or "tgt")
        self.options = options
        self._codecs: list[Codec] = [Moses(options)] if options.tokenizer == "moses" else []
        if options.bpe is not None:
            self._codecs.append(SUBWORD_CODECS[options.bpe](options))
        elif unused := [name for name in SUBWORD_FILES if getattr(options, name) is not None]:
            raise SpecDrafterError(f"{flag(unused[0])} needs --bpe")
        else:
            self._codecs.append(Presegmented(target.symbols, options.bpe_separator))
        self._output_codecs = [] if options.keep_bpe else self._codecs[::-1]

    def encode(self, line: str) -> list[int]:
        for codec in self._codecs:
            line = codec.encode(line)
        return [*self.source.encode(line), EOS]

    def encode_target(self, text: str) -> list[int]:
        for codec in self._target_codecs:
            text = codec.encode(text)
        return self.target.encode(text)

    @cached_property
    def _target_codecs(self) -> list[Codec]:
        if self.options.tokenizer != "moses":
            return self._codecs
        as_source = replace(self.options, source_lang=self.options.target_lang)
        return [Moses(as_source), *self._codecs[1:]]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.detokenize(self.target.decode(tokens))

    def detokenize(self, text: str) -> str:
        for codec in self._output_codecs:
            text = codec.decode(text)
        return text
