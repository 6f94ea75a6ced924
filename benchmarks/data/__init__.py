"""Seeded generators. Each fills a folder with inputs, and truth.json with the right answer."""
