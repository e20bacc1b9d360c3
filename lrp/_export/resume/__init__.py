"""This package goes on with a store: it makes sure that it is this export's, and finds the samples that it lacks."""
