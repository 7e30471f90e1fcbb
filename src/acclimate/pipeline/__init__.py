"""From opened images to a judged model: prepare, train, finish."""
