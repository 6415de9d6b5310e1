"""What is done with a fit: criteria, prediction, pictures and batches."""
