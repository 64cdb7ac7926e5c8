"""What both tasks share: reading, splits, metrics, the training loop, devices and saved models."""
