"""splitgate against its speed and memory targets. Run `python -m benchmarks --help`."""
