"""A core as scalar equations: what the Modelica and SPICE writers share."""
