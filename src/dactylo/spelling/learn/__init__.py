"""The torch half of fingerspelling. Inference never imports it."""
