"""From a user's files to a data set, by way of a `Reading` that says how they were understood."""
