"""Making a request fit a budget of tokens, by dropping its oldest turns."""
