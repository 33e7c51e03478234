#!/usr/bin/env python
"""`fairseq-train` for any task, in mixed precision on a CPU that has bfloat16 instructions.

It imports the plugin itself, so give it no --user-dir.
"""

from fairseq.tasks import FairseqTask
from fairseq_cli.train import cli_main

from spec_drafter.training.precision import cpu_mixed_precision

if __name__ == "__main__":
    FairseqTask.train_step = cpu_mixed_precision()(FairseqTask.train_step)
    cli_main()
