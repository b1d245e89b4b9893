"""The forms that `kfds export` writes."""
