import sys

from manycore.cli import main

sys.exit(main())
