# Labels are used as they come.
