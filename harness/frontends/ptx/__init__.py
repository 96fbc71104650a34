"""A PTX file. Its launch is given by flags or found by trial."""
