"""The jobs, or kinds of training run. Other code looks them up by name in `registry`."""
