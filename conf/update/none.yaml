# The labels of round 0 stay to the end.
