"""Why a reward fails, and what would repair it."""
