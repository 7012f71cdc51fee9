"""Turn a name, a file or `module:object` into a task or a reward."""
