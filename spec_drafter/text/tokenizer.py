"""From a line of text to the tokens that a model reads, and back from those it writes."""

from collections.abc import Mapping, Sequence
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
        languages = (options.source_lang or "src", options.target_lang or "tgt")
        # Names for the two sides in a data-bin, which cannot be the same.
        self.languages = languages if languages[0] != languages[1] else ("src", "tgt")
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

    def decode(self, tokens: Sequence[int]) -> str:
        text = self.target.decode(tokens)
        for codec in self._output_codecs:
            text = codec.decode(text)
        return text
