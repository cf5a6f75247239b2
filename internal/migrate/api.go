package migrate

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"strait/internal/master"
	"strait/internal/value"
	"strait/tls"
)

// apiOptions are the settings of salt-api's servers that are carried.
var apiOptions = strings.Fields("host address port ssl_crt ssl_key disable_ssl webhook_disable_auth cors_origin app app_path static static_path")

// apiTuning are the settings of salt-api's servers that are harmless to lose.
const apiTuning = `debug log_* thread_pool socket_queue_size expire_responses max_request_body_size collect_stats stats_disable_auth
	backlog num_processes`

// carryAPI gives a new configuration an API where salt-api was. One that exists is shared, and so not an import's to open.
func (im *importer) carryAPI() {
	c, option := im.salt, "rest_cherrypy"
	if !c.Has(option) {
		option = "rest_tornado"
	}
	rest := c.Map.Map(option)
	if rest.Get("port") == nil {
		return
	}
	address := net.JoinHostPort(cmp.Or(rest.Text("host"), rest.Text("address"), "0.0.0.0"), value.Str(rest.Get("port")))
	if !im.file.isNew {
		im.handled[option] = im.file.loaded.API.Listen == address
		im.handled["token_expire"] = im.handled[option]
		return
	}
	api, err := apiTable(address, rest, c.Get("token_expire"))
	text := im.file.text + "\n[api]\n" + tomlLines(api)
	var cfg *master.Config
	if err == nil {
		cfg, err = master.ParseConfig(im.file.path, text)
	}
	if im.handled[option] = true; err != nil {
		c.blockf(option, "is not carried, so the API is off: %v", err)
		return
	}
	im.file.text, im.handled["token_expire"] = text, true
	if cfg.API.TLS && cfg.API.Cert == "" {
		c.warnf(option, "has no certificate, and the API is in the clear only on loopback: clients must use https, and trust master pki ca.crt")
	}
	left := slices.DeleteFunc(texts(rest.Keys()), func(key string) bool { return slices.Contains(apiOptions, key) || matchesAny(apiTuning, key) })
	if len(left) > 0 {
		c.blockPartf(option, "routes", "is carried without %s: the routes are at their usual paths", strings.Join(left, ", "))
	}
}

func apiTable(address string, rest *value.Map, tokenExpire any) (*value.Map, error) {
	api := value.MapOf("listen", address)
	if tokenExpire != nil {
		api.Set("token_expire", tokenExpire)
	}
	if value.Truth(rest.Get("webhook_disable_auth")) {
		api.Set("webhook_disable_auth", true)
	}
	if origins := texts(rest.Get("cors_origin")); len(origins) > 0 {
		api.Set("cors_origin", value.List(origins))
	}
	for _, key := range []string{"app", "app_path", "static", "static_path"} {
		if path := rest.Text(key); path != "" && strings.HasSuffix(key, "_path") {
			api.Set(key, path)
		} else if path != "" {
			api.Set(key, absolute(path))
		}
	}
	if value.Truth(rest.Get("disable_ssl")) || rest.Text("ssl_crt") == "" {
		return api, nil
	}
	cert := absolute(rest.Text("ssl_crt"))
	key := absolute(cmp.Or(rest.Text("ssl_key"), cert))
	api.Set("cert", cert)
	api.Set("key", key)
	_, err := tls.ReadPair(cert, key)
	return api, err
}
