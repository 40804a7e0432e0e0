"""The estimators: options, fitted attributes and warnings."""
