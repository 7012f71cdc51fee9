"""Generated houses: a small dataset in R2R's layout that needs no download."""
