"""A magnetic circuit as users declare it: its parts, its checks and its equations."""
