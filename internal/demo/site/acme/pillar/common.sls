company: Acme
