"""What the trainers of nodes and of whole graphs share."""
