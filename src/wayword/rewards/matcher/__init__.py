"""The learned reward model: its clip-sentence pairs, its network, training and evaluation."""
