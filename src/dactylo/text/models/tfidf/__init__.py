"""The `tfidf` backbone: a linear model on TF-IDF of character n-grams."""
