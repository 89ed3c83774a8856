"""A trained model at work: predicting, and the scikit-learn interface."""
