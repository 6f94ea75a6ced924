"""report.html: one page for a release, a blocked run or a gold run, which loads nothing."""
