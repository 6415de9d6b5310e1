"""What is done with a fit or a prior: criteria, prediction, calibration, pictures and batches."""
