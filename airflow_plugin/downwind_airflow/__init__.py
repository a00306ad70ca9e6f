"""Downwind for Airflow."""
