"""The kinds of job. Studies and reports reach them only through `registry`."""
