"""Quality scores of decoded text. Scoring does not import torch."""
