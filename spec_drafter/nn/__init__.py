"""The networks, in plain PyTorch. Shapes: B rows, T tokens, S source tokens, H heads."""
