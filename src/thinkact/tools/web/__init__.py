"""Search, pages, Wikipedia and the weather."""
