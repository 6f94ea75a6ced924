"""What is timed against what, and the targets. The runner imports these: no big libraries."""
