"""`python -m luci_interp`."""

import sys

from luci_interp.cli import main

if __name__ == "__main__":
    sys.exit(main())
