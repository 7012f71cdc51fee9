"""What an audit found: as text, as JSON and as pictures."""
