"""The encoder-decoder family. Preset `seq2seq`."""
