"""The model's view of the transcript."""
