"""Which layout each matrix of a model gets. A wrong one would cost only speed or memory."""

import pytest

from spec_drafter.loading.fairseq.config import transformer_config
from spec_drafter.loading.model import Network
from spec_drafter.nn.transformer import Transformer
from spec_drafter.options import Options
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.runtime import CpuRuntime


def verifier(dtype="float32", **settings):
    sizes = {"layers": 1, "embed_dim": 16, "ffn_embed_dim": 32, "attention_heads": 2}
    settings |= {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    module = Transformer(transformer_config(settings, 40, 40))
    return CpuRuntime(Options(dtype=dtype)).verifier(Network.of(module))


@pytest.mark.parametrize(("dtype", "kind"), [("float32", "float32"), ("int8", "bfloat16")])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_only_the_matrices_after_a_relu_are_sparse(activation, dtype, kind):
    matrices = verifier(dtype, activation_fn=activation).weights.layer_matrices().items()
    sparse = {name: m.type.name for name, m in matrices if m.layout == _native.Layout.by_input}
    after_relu = {"encoder.layers.0.fc2": kind, "decoder.layers.0.fc2": kind}
    assert sparse == (after_relu if activation == "relu" else {})


def test_the_rounded_copy_keeps_the_verifiers_sparse_matrix():
    copy = verifier(activation_fn="relu").rounded_copy().decoder.weights
    assert copy.matrix("decoder.layers.0.fc1").type.name in ("int4", "int8")
    assert copy.matrix("decoder.layers.0.fc2").layout == _native.Layout.by_input


@pytest.mark.parametrize(("is_tied", "layout"), [(False, "table"), (True, "striped")])
def test_embeddings_have_stripes_only_if_they_are_the_output_layer_too(is_tied, layout):
    weights = verifier(share_all_embeddings=is_tied).weights
    assert weights.matrix("encoder.embed_tokens").layout.name == layout
    assert weights.matrix("decoder.output_projection").layout.name == "striped"
