# /etc/strait/minion.yaml, for the agent. "strait-minion join TOKEN" writes one for you.
master: acme.salt.example.com:443
ssl: {ca_certs: ca.crt}            # from "strait-master pki ca.crt"
