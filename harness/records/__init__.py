"""Files that users keep: records of runs, and tables of shapes."""
