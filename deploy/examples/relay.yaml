# /etc/strait/minion.yaml, for the relay. "strait-minion join TOKEN --relay" writes one for you.
master: acme.salt.example.com:443
ssl: {ca_certs: ca.crt}                # from "strait-master pki ca.crt"
relay_listen: 127.0.0.1:4506           # the stock minion's master and master_port
relay_publish_listen: 127.0.0.1:4505   # and its publish_port
