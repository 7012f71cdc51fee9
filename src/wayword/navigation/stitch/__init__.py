"""The method `stitch`: rebuild the navigation graph from logged episodes, and run DAgger on it."""
