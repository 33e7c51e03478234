"""spec-drafter against itself without a drafter, its release 0.2.0, CTranslate2 and others.

Each system runs in a process of its own, from text to text. They are warmed up and then take turns.
A system that is not installed is left out. The toolkit, which is transformers or fairseq, takes a
tenth of the lines unless --check is given. On a processor with AVX-512, the workloads that have a
target against the release run a second time with AVX2 alone.
"""

import re
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import flags
from benchmarks.measuring import new_process, print_header, print_row
from benchmarks.speed import ctranslate2, llama_cpp, release, report, targets
from benchmarks.speed.lineup import (
    CTRANSLATE2,
    LLAMA_CPP,
    NO_DRAFTER,
    RELEASE,
    TOOLKITS,
    systems_for,
    toolkit_name,
)
from benchmarks.speed.system import Machine, System, load_ours
from benchmarks.speed.turns import take_turns, warm_up
from benchmarks.workloads import BUILD, WORKLOADS, Workload
from spec_drafter.errors import SpecDrafterError
from spec_drafter.runtime.cpu import _native


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        default=list(WORKLOADS),
        metavar="NAME",
        help="any of %(choices)s (default: all)",
    )
    add("--without", nargs="+", default=[], choices=("release", CTRANSLATE2, LLAMA_CPP, *TOOLKITS))
    add(
        "--release",
        type=Path,
        metavar="DIR",
        help=f"a built checkout of {release.COMMIT} (default: one is made)",
    )
    add("--kernels", choices=("both", "best", "avx2"), default="both", help="default: %(default)s")
    add(
        "--drafters",
        nargs="+",
        default=[],
        metavar="DRAFTER[@BLOCK]",
        help="a row for each; BLOCK is a size or auto (default: its own)",
    )
    add(
        "--check",
        action="store_true",
        help="the toolkit takes every line, and the exit code is 1 if spec-drafter differs on any",
    )
    add("--share", type=float, default=1, help="of each workload's lines to take")
    add("--runs", type=flags.positive, help="to take the median of (default: 1, more in batches)")
    add("--device", default="cpu")
    add("--chart", type=Path, metavar="FILE", help="also draw the speeds, as SVG")
    flags.add_workload_settings(parser)


def run(args: Namespace) -> None:
    workloads = _workloads(args)
    columns = report.COLUMNS + (report.DRAFT_COLUMNS if args.drafters else ())
    print_header("Workload", "System", *columns)
    by_title, notes, differing, reached = {}, [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, work, machine in _runs(workloads, args, Path(scratch)):
            lines, references = flags.read_sources(work), flags.read_references(work)
            systems = systems_for(work, args)
            _convert_models(systems, machine)
            results = take_turns(systems, work, lines, machine)
            if work.batch_size == 1 and len(kept := results[NO_DRAFTER].calls) < len(lines):
                notes.append(f"In {name}, {len(lines) - len(kept)} looping lines are left out.")
                lines, references = ([own[n] for n in kept if own] for own in (lines, references))
            if not lines:
                continue
            by_title[work.title + ", AVX2" * machine.only_avx2] = results
            for system in results:
                cells = report.cells(system, results, references)
                print_row(name, system, *(cells.get(column, "") for column in columns))
            reached += [(name, *row) for row in targets.rows(work, results)]
            if work.corrects:
                edited = report.count_edited(lines, results[NO_DRAFTER].texts)
                notes.append(f"In {name}, the model edits {edited} of {len(lines)} lines.")
            if args.check:
                toolkit = toolkit_name(work)
                equal = report.count_equal_to(toolkit, results)
                notes.append(f"In {name}, {equal} of {len(lines)} outputs are those of {toolkit}.")
                if equal < len(lines):
                    differing.append(name)
    if reached:
        print()
        print_header("Workload", *targets.COLUMNS)
        for row in reached:
            print_row(*row)
    print("", *notes, sep="\n")
    if args.chart is not None:
        report.draw_chart(by_title, args.chart)
    if differing:
        raise SpecDrafterError(f"outputs differ from the toolkit's in {', '.join(differing)}")


def _workloads(args: Namespace) -> dict[str, Workload]:
    """The chosen ones that have their model."""
    workloads = {}
    for name in args.workloads:
        try:
            work = flags.chosen_workload(name, args)
        except flags.MissingModel as missing:
            print(f"Skipping {name}: {missing}", file=sys.stderr)
            continue
        if args.check and toolkit_name(work) not in systems_for(work, args):
            raise SpecDrafterError(f"--check needs {toolkit_name(work)}, which {name} runs without")
        if work.dtype == "int8" and args.device != "cpu":
            work = replace(work, dtype="bfloat16")
        workloads[name] = replace(work, lines=max(round(work.lines * args.share), 1))
    if not workloads:
        raise SpecDrafterError("no workload is left to run")
    return workloads


def _runs(
    workloads: dict[str, Workload], args: Namespace, scratch: Path
) -> Iterator[tuple[str, Workload, Machine]]:
    has_better = args.device == "cpu" and "avx2" in _native.instruction_sets()[1:]
    for name, work in workloads.items():
        # A model from the hub stays converted. One in a folder may be trained again.
        folder = scratch if Path(work.verifier).exists() else BUILD
        converted = folder / re.sub(r"\W", "-", work.verifier)
        earlier = (
            (args.release or release.checkout()) if RELEASE in systems_for(work, args) else None
        )
        machine = Machine(args.device, args.threads, converted, earlier)
        if args.kernels != "avx2":
            yield name, work, machine
        if args.kernels == "avx2" or (args.kernels == "both" and has_better and work.times_release):
            yield f"{name}-avx2", work, replace(machine, only_avx2=True)


def _convert_models(systems: dict[str, System], machine: Machine) -> None:
    """Each runtime converts a model once and keeps it on disk, which is no part of its start."""
    for system in systems.values():
        if system.load in (load_ours, release.load) and system is not systems[NO_DRAFTER]:
            with new_process() as process:
                process.submit(warm_up, system, machine, [""]).result()
        elif system.load is ctranslate2.load:
            _convert_once(ctranslate2.convert, system.work, machine.converted)
        elif system.load is llama_cpp.load:
            _convert_once(llama_cpp.convert, system.work, machine.converted.with_suffix(".gguf"))


def _convert_once(convert: Callable[[Workload, Path], None], work: Workload, folder: Path) -> None:
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with new_process() as process:
            process.submit(convert, work, unfinished).result()
        unfinished.rename(folder)
