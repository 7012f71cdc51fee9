"""Code that every other package uses: run folders, storage, errors, statistics and pages."""
