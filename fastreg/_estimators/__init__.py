"""The scikit-learn classes and Moments: options, fitted attributes and warnings."""
