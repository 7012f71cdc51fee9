"""What happens when an agent acts, and each world's file formats."""
