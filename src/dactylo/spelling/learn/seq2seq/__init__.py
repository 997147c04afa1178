"""The encoder-decoder, `seq2seq`."""
