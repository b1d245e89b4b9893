"""The pretrained networks that methods and the trainer share."""
