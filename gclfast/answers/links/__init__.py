"""Suggests new links, by a score whose terms are weighed on hidden edges."""
