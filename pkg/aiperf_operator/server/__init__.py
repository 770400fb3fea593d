"""What is behind a job's URL, worked out from Kubernetes objects. `controllers/lookup.py` reads them."""
