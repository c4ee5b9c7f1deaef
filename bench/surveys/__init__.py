"""The cases of survey.py, and how they are run in lapipe and in each peer."""
