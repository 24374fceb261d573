"""What a run's embeddings look like: measurements, warnings, and report.html."""
