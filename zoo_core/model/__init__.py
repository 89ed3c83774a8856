"""A recipe's parts as one network, and that network once it is fitted."""
