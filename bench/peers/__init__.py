"""The benchmark jobs as one would write them in Python, with one file for each library."""
