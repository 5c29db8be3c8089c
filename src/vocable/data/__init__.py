"""Training data: stored corpora and augmentation."""
