"""Where the time goes, with each part set against the limits of bandwidth and arithmetic.

A call has to read its weights once, and to multiply each by each of its rows. The limits are the
time for that at the best rates of PyTorch's own products, measured in the same run. An
instruction multiplies four times as many bytes as floats, so rounded weights get that rate.
"""

import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

from benchmarks import flags
from benchmarks.limits import Limits, Weights, stored, stored_as
from benchmarks.measuring import print_header, print_row
from spec_drafter.api import Generator
from spec_drafter.loading.attached import load_attached_network
from spec_drafter.loading.names import load_model, open_checkpoint
from spec_drafter.options import Options
from spec_drafter.pipeline.assembly import LoadedModels
from spec_drafter.pipeline.pipeline import Pipeline
from spec_drafter.runtime.cpu import _native, attached
from spec_drafter.runtime.cpu.verifier import CpuDecoder

SOURCE = "Reading the source"
BLOCK, HEAD = "Attached drafter, once a block", "Attached drafter, once a token"
COPY, COPY_OUTPUT = "Rounded copy, layers", "Rounded copy, output layer"
LAYERS, OUTPUT, SCREEN = "Verifier, layers", "Verifier, output layer", "Verifier, screen"
ORDER = SOURCE, BLOCK, HEAD, COPY, COPY_OUTPUT, LAYERS, OUTPUT, SCREEN


@dataclass
class Part:
    """The totals over all calls of one part of an iteration."""

    seconds: float = 0
    calls: int = 0
    rows: int = 0


parts: dict[str, Part] = defaultdict(Part)


def watch(
    owner: Any, name: str, part: str, count_rows: Callable[..., int], only: Any = None
) -> None:
    """From now on, add each call of `owner.name` to `part`, or each call on the object `only`."""
    method = getattr(owner, name)

    def timed(*args: Any) -> Any:
        if only is not None and args[0] is not only:
            return method(*args)
        started = time.perf_counter()
        result = method(*args)
        totals = parts[part]
        totals.seconds += time.perf_counter() - started
        totals.calls += 1
        totals.rows += count_rows(*args[1:])
        return result

    setattr(owner, name, timed)


def watch_all(verifier: CpuDecoder) -> None:
    def fed(feeds: list[Any], *_: Any) -> int:
        return sum(len(feed.tokens) for feed in feeds)

    def rows(states: Any, *_: Any) -> int:
        return len(states)

    if verifier.config.encoder:
        watch(type(verifier), "encode", SOURCE, lambda sources: sum(map(len, sources)))
    else:
        watch(type(verifier), "read_prompts", SOURCE, fed)
    watch(attached.CpuAttached, "start", BLOCK, lambda contexts, size: len(contexts) * size)
    watch(attached._AttachedBlock, "logits", HEAD, lambda step, own, previous: len(own))
    if copy := vars(verifier).get("_rounded_copy"):
        watch(CpuDecoder, "states", COPY, fed, only=copy.decoder)
    watch(CpuDecoder, "states", LAYERS, fed, only=verifier)
    watch(_native.Screen, "likely", COPY_OUTPUT, rows)
    watch(_native.Screen, "best", SCREEN, rows)
    watch(_native.Screen, "estimate", OUTPUT, rows)
    watch(_native.Matrix, "multiply", OUTPUT, rows, only=verifier.output_projection)


def verifier_weights(verifier: CpuDecoder) -> dict[str, Weights]:
    """Those of each part that has run."""
    steps = verifier.weights.step_matrices()
    others = [m for name, m in verifier.weights.layer_matrices().items() if name not in steps]
    output = verifier.output_projection
    count = output.outputs * output.inputs
    found = {
        SOURCE: stored(others or steps.values()),
        LAYERS: stored(steps.values()),
        OUTPUT: stored_as(_native.Type.int8 if verifier.weights.is_int8 else output.type, count),
    }
    if COPY in parts:
        found[COPY] = stored(verifier.rounded_copy().decoder.weights.step_matrices().values())
    if COPY in parts or SCREEN in parts:
        found[SCREEN] = found[COPY_OUTPUT] = stored_as(verifier.screen.type, count)
    return found


def attached_weights(verifier: str, drafter: str, options: Options) -> dict[str, Weights]:
    def in_int8(modules: Iterable[Any]) -> Weights:
        named = [pair for module in modules for pair in module.named_parameters()]
        # The first runs once for a source, and the second is sparse.
        left_out = ("encoder_attn.kv_proj.weight", ".fc2.weight")
        own = [w for name, w in named if w.dim() == 2 and not name.endswith(left_out)]
        return stored_as(_native.Type.int8, sum(weight.numel() for weight in own))

    network = load_attached_network(open_checkpoint(drafter), load_model(verifier, options)).module
    split = network.config.first_sequential_layer
    head = network.layers[split:], network.previous_token_head, network.output_projection
    return {BLOCK: in_int8(network.layers[:split]), HEAD: in_int8(head)}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_workload(parser, default="flan-base")


def run(args: Namespace) -> None:
    work = flags.chosen_workload(args.workload, args)
    options = Options(**work.options(), threads=args.threads)
    models = LoadedModels.load(work.verifier, work.drafter, options)
    generator, verifier = Generator(Pipeline.drafted(models)), cast(CpuDecoder, models.verifier)
    lines = flags.read_sources(work)
    generator.generate(lines[-work.batch_size :])
    watch_all(verifier)
    statistics = generator.generate(lines).statistics

    weights, limits = verifier_weights(verifier), Limits.measure(args.threads)
    if BLOCK in parts:
        weights |= attached_weights(work.verifier, work.drafter, options)
    iterations = parts[LAYERS].calls

    def ms_a_call(seconds: float) -> str:
        return f"{1000 * seconds / iterations:.2f}"

    print_header("Part", "Calls", "Rows a call", "ms", "Bandwidth limit", "Arithmetic limit")
    for name in sorted(parts, key=ORDER.index):
        part = parts[name]
        print_row(
            name,
            f"{part.calls / iterations:.2f}",
            f"{part.rows / part.calls:.1f}",
            ms_a_call(part.seconds),
            ms_a_call(part.calls * limits.reading(weights[name])),
            ms_a_call(part.rows * limits.multiplying(weights[name])),
        )
    rest = statistics.seconds - sum(part.seconds for part in parts.values())
    print_row("Search, choosing drafts, text", "", "", ms_a_call(rest), "", "")
    print_row("All", "", "", ms_a_call(statistics.seconds), "", "")
    print(
        f"\nFor each of {iterations} calls, with {statistics.avg_accepted_tokens:.2f} accepted "
        f"tokens. The limits are {limits}."
    )
