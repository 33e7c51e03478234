"""From a line of text to the tokens that a model reads, and back from those it writes."""

from collections.abc import Sequence
from typing import Protocol

from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import Options, flag
from spec_drafter.text.codecs import SUBWORD_CODECS, Codec, Moses, Presegmented
from spec_drafter.text.vocabulary import EOS, UNK, Vocabulary

_SUBWORD_FILES = ("sentencepiece_model", "bpe_codes", "gpt2_encoder_json", "gpt2_vocab_bpe")


class Tokenizer(Protocol):
    unknown: int  # the token for text outside the vocabulary

    def encode(self, line: str) -> list[int]:
        """The encoder's whole input, special tokens included."""

    def decode(self, tokens: Sequence[int]) -> str: ...

    def symbol(self, token: int) -> str:
        """An output token as the vocabulary spells it."""


class FairseqTokenizer:
    """Word tokeniser, subword model and dictionary, in the order of `fairseq-interactive`."""

    unknown = UNK

    def __init__(self, source: Vocabulary, target: Vocabulary, options: Options) -> None:
        self.source = source
        self.target = target
        languages = (options.source_lang or "src", options.target_lang or "tgt")
        # Names for the two sides in a data-bin, which cannot be the same.
        self.languages = languages if languages[0] != languages[1] else ("src", "tgt")
        self._codecs: list[Codec] = [Moses(options)] if options.tokenizer == "moses" else []
        if options.bpe is not None:
            self._codecs.append(SUBWORD_CODECS[options.bpe](options))
        elif unused := [name for name in _SUBWORD_FILES if getattr(options, name) is not None]:
            raise SpecDrafterError(f"{flag(unused[0])} needs --bpe")
        else:
            self._codecs.append(Presegmented(target.symbols, options.bpe_separator))
        self._output_codecs = [] if options.keep_bpe else self._codecs[::-1]

    def encode(self, line: str) -> list[int]:
        for codec in self._codecs:
            line = codec.encode(line)
        return [*self.source.encode(line), EOS]

    def decode(self, tokens: Sequence[int]) -> str:
        text = self.target.decode(tokens)
        for codec in self._output_codecs:
            text = codec.decode(text)
        return text

    def symbol(self, token: int) -> str:
        return self.target.symbols[token]
