"""How good a model is: measured where there are labels, estimated where there are none."""
