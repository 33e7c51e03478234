"""Lines in and out, vocabularies and subword codecs."""
