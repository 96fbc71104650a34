"""`ladder report`: records as Markdown, a spreadsheet, a page and pictures."""
