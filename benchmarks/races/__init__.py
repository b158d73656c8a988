"""The same work for a peer and for us. Each module has `races(body_file)`."""
