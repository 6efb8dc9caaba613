# The network sees the photos as they are.
