"""Watch a training run for reward hacking: a rising return without more success at the task."""
