"""This package writes, repairs, locks and reads what an export stores. It knows nothing of models."""
