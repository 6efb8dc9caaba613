# The coarse map is enlarged to the photo's size.
