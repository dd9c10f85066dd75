"""Human rating: blind sheets to hand out, and what the filled ones say."""
