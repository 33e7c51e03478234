import sys

from spec_drafter.cli import main

sys.exit(main())
