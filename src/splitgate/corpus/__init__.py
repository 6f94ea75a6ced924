"""Stream a corpus past an index of benchmarks, and write it again without the matched rows."""
