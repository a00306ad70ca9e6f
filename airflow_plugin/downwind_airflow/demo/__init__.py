"""`downwind demo`: a real Airflow in a scratch folder, and the story told on it."""
