import sys

from splitgate.cli.main import main

sys.exit(main())
