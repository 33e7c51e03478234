"""Making drafters. `plugin` registers the fairseq classes; distillation works without fairseq."""
