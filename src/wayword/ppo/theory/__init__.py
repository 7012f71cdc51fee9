"""Two claims of Huang et al. (2023) about reward shaping, checked exactly on tabular MDPs."""
