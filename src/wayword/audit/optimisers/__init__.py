"""The audit's optimisers, which search for high-return policies that the audit then evaluates."""
