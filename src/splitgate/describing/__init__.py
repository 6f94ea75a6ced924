"""Describe results to other tools: dataset cards, Croissant, JUnit XML and Markdown."""
