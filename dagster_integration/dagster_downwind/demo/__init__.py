"""`downwind demo --dagster`: a real Dagster in a scratch folder, and the story told on it."""
