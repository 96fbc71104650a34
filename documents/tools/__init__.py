"""`nox -s documents`: fills the generated parts of the documents from results/ and cu/."""
