"""Which start of a prompt a key has recently sent, told from hashes alone."""
