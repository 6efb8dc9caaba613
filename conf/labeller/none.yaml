# Every training folder needs a table.
