# The model takes no word at prediction.
