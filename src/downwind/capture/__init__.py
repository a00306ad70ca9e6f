"""Driver taps and dataset naming, shared by the hosts."""
