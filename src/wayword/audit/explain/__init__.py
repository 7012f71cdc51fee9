"""Why a reward fails, and which change would repair it."""
