"""`python -m podfit`."""

import sys

from podfit.cli import main

sys.exit(main())
