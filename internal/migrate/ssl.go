package migrate

import (
	"cmp"

	"strait/internal/value"
)

// carryTLS carries Salt's ssl: the master's certificate, and what it demands of minions.
func (im *importer) carryTLS() {
	c := im.salt
	ssl := c.Map.Map("ssl")
	if ssl.Len() == 0 {
		return
	}
	cert := absolute(ssl.Text("certfile"))
	if err := im.carryTogether(value.MapOf("cert", cert, "key", absolute(cmp.Or(ssl.Text("keyfile"), cert)))); err != nil {
		c.blockPartf("ssl", "certfile", "is not carried, so minions that verify the master's certificate will refuse ours: %v", err)
	}
	others := c.Map.Map("transport_opts")
	switch isZeroMQ := c.text("transport", "zeromq") == "zeromq"; {
	case isZeroMQ && others.Len() == 0:
		c.warnf("ssl", "has no effect on ZeroMQ, so TLS is not required here either; set require_tls once every minion uses it")
	case isZeroMQ || others.Has("zeromq"):
		c.blockf("ssl", "binds tcp minions and not ZeroMQ ones, whereas require_tls binds all; it is left off")
	default:
		im.carry("require_tls", true)
		im.carryClientCA(ssl)
	}
}

func (im *importer) carryClientCA(ssl *value.Map) {
	c, demand, ca := im.salt, ssl.Text("cert_reqs"), ssl.Text("ca_certs")
	for _, key := range []string{"verify_locations", "verify_flags"} {
		if value.Truth(ssl.Get(key)) {
			c.blockPartf("ssl", key, "has %s, which is not carried; put the CAs in client_ca, and their CRL in client_crl", key)
		}
	}
	if demand == "" && ca != "" {
		demand = "CERT_REQUIRED"
		c.warnf("ssl", "has no cert_reqs, which Salt 3008 takes for CERT_REQUIRED; remove require_client_cert if minions have no certificates")
	}
	switch {
	case demand == "" || demand == "CERT_NONE" || demand == "CERT_OPTIONAL" && ca == "":
	case demand != "CERT_REQUIRED" && demand != "CERT_OPTIONAL":
		c.blockPartf("ssl", "cert_reqs", "has cert_reqs %q, which is none of CERT_NONE, CERT_OPTIONAL and CERT_REQUIRED", demand)
	case ca == "":
		c.blockPartf("ssl", "cert_reqs", "requires certificates but has no ca_certs, so a minion without one will be served")
	default:
		keys := value.MapOf("client_ca", absolute(ca), "require_client_cert", demand == "CERT_REQUIRED")
		if err := im.carryTogether(keys); err != nil {
			c.blockPartf("ssl", "cert_reqs", "is carried without ca_certs, so a minion without a certificate will be served: %v", err)
		}
	}
}

// carryTogether adds settings to the table if all of them load.
func (im *importer) carryTogether(settings *value.Map) error {
	err := im.trial.add(settings)
	if err == nil {
		im.table.Update(settings)
	}
	return err
}
