#!/usr/bin/env python
"""The published SpecDec `inference_drafter.py` command line. See docs/specdec.md."""

import sys

from spec_drafter.cli.published import inference_drafter

if __name__ == "__main__":
    sys.exit(inference_drafter())
