"""Files on disk to networks and tokenizers, without the toolkit that wrote them."""
