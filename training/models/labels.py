"""What a candidate is, for learning."""

NEGATIVE, POSITIVE = 0, 1
# On or near something that a reader marked, but not a good example of it.
IGNORED = -1
