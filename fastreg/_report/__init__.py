"""What people read: the summary, and several models side by side."""
