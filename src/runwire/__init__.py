"""Any agent backend in, one durable event log, any frontend out."""
