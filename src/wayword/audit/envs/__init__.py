"""An environment with its reward and its objective, as the audit steps and inspects it."""
