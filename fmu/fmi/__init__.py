"""FMUs of FMI 2 and 3."""
