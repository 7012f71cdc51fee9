"""The shaping paper's two claims, checked exactly on tabular MDPs."""
