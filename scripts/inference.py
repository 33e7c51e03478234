#!/usr/bin/env python
"""The published SpecDec `inference.py` command line. See docs/specdec.md."""

import sys

from spec_drafter.cli.published import inference

if __name__ == "__main__":
    sys.exit(inference())
