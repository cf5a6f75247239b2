package migrate

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/yaml"
)

// exportedOptions is the file, in Salt's configuration folder, that gets the options which Salt's own files lack.
const exportedOptions = "master.d/strait.conf"

// planOptions hands back the tenant's settings that Salt has under other names, where Salt's files lack them.
func (e *exporter) planOptions(cfg *tenant.Config) error {
	wanted := e.saltsOptions(cfg)
	if e.salt.dir == "" {
		if wanted.Len() > 0 {
			e.warnf("only keys are written to a PKI folder; export to Salt's configuration folder to hand back %s",
				strings.Join(texts(wanted.Keys()), ", "))
		}
		return nil
	}
	path := filepath.Join(e.salt.dir, exportedOptions)
	exported, err := e.salt.readFile(path)
	if errors.Is(err, os.ErrNotExist) {
		exported, err = &value.Map{}, nil
	}
	if err != nil {
		return err
	}
	options := exported.Copy()
	for name, v := range wanted.All() {
		if theirs := e.salt.Get(name); theirs == nil || exported.Has(name) {
			options.Set(name, v)
		} else if !agrees(name, theirs, v) {
			e.salt.warnf(name.(string), "differs from the tenant's, and is left as it is")
		}
	}
	if !value.Equal(options, exported) {
		e.options = []byte(yaml.Dump(options, yaml.DumpOptions{}))
		e.warnf("%s gets the options %s; only its owner may read it", path, strings.Join(texts(options.Keys()), ", "))
	}
	return nil
}

// saltsOptions returns salt_options, require_tls and require_client_cert as Salt's options. Salt follows every symlink,
// so it needs no link_roots.
func (e *exporter) saltsOptions(cfg *tenant.Config) *value.Map {
	options := &value.Map{}
	for _, name := range slices.Sorted(maps.Keys(cfg.SaltOptions)) {
		options.Set(name, value.FromTOML(cfg.SaltOptions[name]))
	}
	switch {
	case !cfg.RequireTLS && !cfg.RequireClientCert:
	case cfg.Cert == "":
		e.warnf("the tenant requires TLS, and Salt will not until you give it ssl with a certificate: the tenant's is in no file")
	default:
		ssl := value.MapOf("certfile", cfg.Cert, "keyfile", cfg.Key, "cert_reqs", "CERT_NONE")
		if cfg.RequireClientCert {
			ssl.Update(value.MapOf("cert_reqs", "CERT_REQUIRED", "ca_certs", cfg.ClientCA))
		}
		options.Set("transport", "tcp") // Salt ignores ssl on ZeroMQ, and no minion can use TLS there
		options.Set("ssl", ssl)
	}
	return options
}

// agrees reports whether Salt's own value of an option does what the tenant's would.
func agrees(option, theirs, ours any) bool {
	if option != "ssl" {
		return value.Equal(theirs, ours)
	}
	theirSSL, _ := theirs.(*value.Map)
	isRequired := theirSSL.Text("cert_reqs") == "CERT_REQUIRED" || !theirSSL.Has("cert_reqs") && theirSSL.Has("ca_certs")
	return theirSSL.Len() > 0 && isRequired == (ours.(*value.Map).Text("cert_reqs") == "CERT_REQUIRED")
}
