"""The matcher: a reward model that learns whether a sentence describes a clip of gameplay."""
