"""The decoding loop and what plugs into it: a verifier, a drafter and an acceptance rule."""
