"""A board as a site: its pages, its API, and what guards them."""
