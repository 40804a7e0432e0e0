"""The lasso and the elastic net, and choosing a penalty."""
