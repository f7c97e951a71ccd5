"""The same detector behind other serving tools, each written as its docs advise."""
