"""What runs a program. `choice` is the one table of the engines."""
