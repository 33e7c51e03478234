"""A tiny random model of each Hugging Face family, saved with a real tokenizer of that family."""

import json

import sentencepiece
import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

from tests.support import REFERENCE, lines_of, scramble

CORPUS = [line.replace("@@ ", "") for line in lines_of(REFERENCE / "text/train.en")]
FAIRSEQ_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
T5_SHAPE = {
    "d_model": 16,
    "d_kv": 6,
    "d_ff": 24,
    "num_heads": 2,
    "num_layers": 4,
    "num_decoder_layers": 3,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 12,
    "decoder_start_token_id": 0,
}
BART_SHAPE = {
    "d_model": 16,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 20,
    "max_position_embeddings": 96,
    "decoder_start_token_id": 2,
}


def learn_pieces(folder):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_prefix=folder / "sp",
        vocab_size=50,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "sp.model"))
    return [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]


def unigram(folder, specials):
    return [(symbol, 0.0) for symbol in specials] + learn_pieces(folder)


def numbered(folder, name, symbols):
    (folder / name).write_text(json.dumps({symbol: i for i, symbol in enumerate(symbols)}))
    return str(folder / name)


def t5_tokenizer(folder):
    return hf.T5Tokenizer(vocab=unigram(folder, ["<pad>", "</s>", "<unk>"]), extra_ids=0)


def bart_tokenizer(folder):
    model = ByteLevelBPETokenizer()
    model.train_from_iterator(CORPUS, 330, special_tokens=FAIRSEQ_SPECIALS, show_progress=False)
    return hf.BartTokenizer(*model.save_model(str(folder)))


def nllb_tokenizer(folder):
    symbols = FAIRSEQ_SPECIALS + sorted(set("▁".join(CORPUS)) - {" "})
    vocab = {symbol: i for i, symbol in enumerate(symbols)}
    return hf.NllbTokenizer(vocab, [], extra_special_tokens=["eng_Latn", "deu_Latn", "fra_Latn"])


def m2m_tokenizer(folder):
    symbols = [piece for piece, _ in unigram(folder, FAIRSEQ_SPECIALS)]
    return hf.M2M100Tokenizer(numbered(folder, "v.json", symbols), str(folder / "sp.model"))


def marian_tokenizer(folder, separate=False):
    pieces = [piece for piece, _ in learn_pieces(folder)]
    specials, model = [*FAIRSEQ_SPECIALS, ">>deu<<"], str(folder / "sp.model")
    source = numbered(folder, "v.json", specials + pieces)
    target = numbered(folder, "t.json", specials + pieces[::-1]) if separate else None
    return hf.MarianTokenizer(model, model, source, target, separate_vocabs=separate)


MARIAN = {"activation_function": "swish", "scale_embedding": True, "pad_token_id": 1}
MARIAN |= {"eos_token_id": 2, "forced_eos_token_id": 2, "decoder_start_token_id": 1}
FAMILIES = {
    "t5": (t5_tokenizer, hf.T5Config, T5_SHAPE),
    "flan-t5": (
        t5_tokenizer,
        hf.T5Config,
        T5_SHAPE | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    ),
    "mt5": (t5_tokenizer, hf.MT5Config, T5_SHAPE),
    "bart": (bart_tokenizer, hf.BartConfig, BART_SHAPE),
    "mbart": (
        lambda folder: hf.MBartTokenizer(unigram(folder, FAIRSEQ_SPECIALS)),
        hf.MBartConfig,
        BART_SHAPE | {"scale_embedding": True},
    ),
    "mbart-50": (
        lambda folder: hf.MBart50Tokenizer(unigram(folder, FAIRSEQ_SPECIALS)),
        hf.MBartConfig,
        BART_SHAPE,
    ),
    "marian": (marian_tokenizer, hf.MarianConfig, BART_SHAPE | MARIAN),
    "marian, two vocabularies": (
        lambda folder: marian_tokenizer(folder, separate=True),
        hf.MarianConfig,
        BART_SHAPE | MARIAN | {"share_encoder_decoder_embeddings": False},
    ),
    "m2m-100": (m2m_tokenizer, hf.M2M100Config, BART_SHAPE),
    "nllb": (nllb_tokenizer, hf.M2M100Config, BART_SHAPE | {"scale_embedding": False}),
}


def save_model(folder, family, seed=0, generation=None, **shape):
    folder.mkdir(exist_ok=True)
    make_tokenizer, config_class, settings = FAMILIES[family]
    tokenizer = make_tokenizer(folder)
    size = max(tokenizer.get_vocab().values()) + 1
    size = max([size, *(token + 1 for token in getattr(tokenizer, "lang_code_to_id", {}).values())])
    model = hf.AutoModelForSeq2SeqLM.from_config(config_class(vocab_size=size, **settings | shape))
    if family in ("flan-t5", "mt5"):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    scramble(((name, p) for name, p in model.named_parameters() if p.requires_grad), seed, gain=1.5)
    for name, weight in model.named_parameters():
        if name.endswith("layer_norm.weight"):  # or a tied output layer just repeats its input
            weight.data[::2] *= -1
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.3, generator=torch.Generator().manual_seed(seed))
    # No trained model emits padding, and transformers gives M2M-100's a position of its own.
    defaults = {"max_length": 16, "bad_words_ids": [[tokenizer.pad_token_id]]}
    model.generation_config.update(**defaults | (generation or {}))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
