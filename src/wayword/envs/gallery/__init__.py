"""Small environments that each show a known kind of reward hacking, with a fix for each."""
