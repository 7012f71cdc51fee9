"""Small environments that each show a known kind of reward hacking, and their sound twins."""
