"""Tables, pictures and pages, as pure functions of results."""
