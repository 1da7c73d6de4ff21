"""The services that answer in place of real ones: what to run, and the host's clients for them."""
