"""`python -m downwind` is the `downwind` command."""

from downwind.cli import main

if __name__ == "__main__":
    main()
