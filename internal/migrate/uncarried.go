package migrate

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/sls/stock"
	"strait/internal/value"
)

// read are the options that an import acts on without there being a key for them.
const read = `root_dir pki_dir cachedir include default_include interface ret_port publish_port id gpg_keydir key_pass
	signing_key_pass cluster_key_pass cluster_pki_dir master_sign_pubkey master_sign_key_name master_pubkey_signature
	master_use_pubkey_signature ssl keep_jobs transport transport_opts extension_modules module_dirs runner_dirs external_auth`

// blocking says what it means to go without each option that is a blocker. It is consulted before harmless.
var blocking = []struct{ patterns, meaning string }{
	{"engines", "the master runs no engines; use a reactor, or have a program follow the API's /events"},
	{"order_masters syndic_master", "there is no syndic; minions behind one must connect to this master themselves"},
	{"cluster_id", "this master cannot join Salt's cluster; the cluster's key and its minions' keys are carried"},
	{"enable_ssh_minions", "jobs do not reach the hosts of a roster; Salt's own salt-ssh works beside this master"},
	{"publisher_acl_blacklist client_acl_blacklist", "the users and functions that it names are allowed wherever a list of rights allows them"},
	{"client_acl", "only publisher_acl, its newer name, gives rights to local users"},
	{"sudo_acl", "root may run anything, whoever called sudo"},
	{"rest_cherrypy rest_tornado rest_wsgi", "salt-api's routes are served only where the table [api] says"},
	{"peer_run", "minions cannot start runners"},
	{"external_nodes", "no program classifies minions; use ext_nodes under master_tops"},
	{"job_cache", "every job and return is stored, for keep_jobs_seconds"},
	{"minion_data_cache", "grains and mine data are stored, targets are resolved from them, and mine.get answers"},
	{"master_job_cache ext_job_cache archive_jobs", "jobs and returns go only to the master's own store; read them through the API, or set event_return"},
	{"cache keys.cache_driver", "only keys, grains and mine data that Salt keeps as plain files are read"},
	{"wheel_dirs render_dirs matchers_dirs", "no Python runs on the master"},
	{"open_mode", "a minion whose key changes is denied until its old key is deleted"},
	{"pillar_opts", "pillars have no key master with the master's configuration"},
	{"pillar exclude_ext_pillar pass_to_ext_pillars use_yamlloader_old providers whitelist_modules disable_modules",
		"pillars are compiled as if it were not set"},
	{"on_demand_ext_pillar", "pillar.ext is refused"},
	{"saltenv environment lock_saltenv", "the master holds no minion to one environment; a policy's file rules can"},
	{"fileserver_followsymlinks", "symlinks are followed as far as they stay within the roots"},
	{"gitfs_refspecs git_pillar_refspecs", "every branch and tag is fetched, and no other ref"},
	{"git_pillar_includes", "remotes of one environment can always include each other's files"},
	{"git_pillar_ref_types git_pillar_disable_saltenv_mapping", "a pillar remote may name any branch or tag"},
	{"renderer_whitelist renderer_blacklist decrypt_pillar_default decrypt_pillar_renderers", "any renderer may be used, and only gpg decrypts decrypt_pillar"},
	{"gpg_decrypt_must_succeed", "a message that cannot be decrypted always fails the pillar"},
	{"vault *.vault nacl.config", "neither templates nor minions get secrets through the master; that needs Python"},
	{"range_server", "there are no R@ targets"},
	{"discovery", "the master does not announce itself; minions need its address"},
	{"presence_events fileserver_events", "no such events are sent, so a program that waits for them does nothing"},
	{"test state_max_parallel", "state runs go by each minion's own setting"},
	{"fips_mode", "the master takes every algorithm that a minion offers, SHA-1 included"},
	{"netapi_enable_clients", "a user of the API may use every client that the user's rights allow"},
	{"features file_client", "the master behaves as Salt does by default"},
}

// harmless are the options of Salt's whose loss changes no pillar, state run, automatic action or right. The patterns
// cover only options that have a default, since a site may have an option such as log_server of its own.
var harmless = strings.Join([]string{
	// The sizes, times and files of Salt's processes.
	`worker_* sock_* pidfile conf_file user max_open_files *_niceness zmq_* pub_hwm pub_server_* ipc_* ipv6 tcp_* publish_drain_timeout
	publish_timeout master_async_mworker master_mworker_max_inflight loop_interval maintenance_interval fileserver_interval
	*_update_interval verify_env permissive_pki_access cython_enable optimization_order clean_dynamic_modules enable_gpu_grains http_*
	use_os_truststore salt_cp_chunk_size file_buffer_size timeout gather_job_timeout detect_remote_minions remote_minions_port
	unique_jid event_match_type`,
	// Caches, of which the master has its own.
	`con_cache key_cache cache_sreqs memcache_* pillar_cache* pillar.cache_driver gpg_cache* preserve_minion_cache enforce_mine_cache
	cache_runner_allow_minions_bank job_cache_store_endtime runner_returns *_global_lock *_depth *_verify_config`,
	// What is logged and printed.
	`log_* key_logfile master_stats* tracing metrics state_output_* cli_summary show_timeout show_jid
	pillar_safe_render_error pillar_mask_output auth_events* minion_data_cache_events`,
	// Protections that the master always has, or has no need of.
	`rotate_aes_key ping_on_rotate request_server_aes_session drop_messages_signature_fail publish_signing_algorithm keysize
	disable_aes_with_tls events_insecure_auth`,
	// Options that have a single value that works.
	`auth_mode local serial search dummy_pub pillar_version`,
	// The details of features that something else turns on: an option, or a file that names a renderer. That is the blocker.
	`reactor_* thorium* syndic_* cluster_* event_return_* master_tops_first hgfs_* svnfs_* minionfs_* eauth_tokens* token_*
	keep_acl_in_token eauth_acl_module permissive_acl client_acl_verify django_auth_* netapi_allow_raw_shell extmod_* *_dirs pass_*`,
	// Salt's other programs, which go on working beside this master.
	`ssh_* thin_* regen_thin min_extra_mods winrepo_* sqlite_queue_dir master_roots`,
}, " ")

// harmlessWithoutDefault is harmless for the options that Salt reads and has no default for.
const harmlessWithoutDefault = `auth.* api_pidfile api_logfile rest_timeout batch_manager_loop_interval fileserver_list_cache_time
	fileserver_limit_traversal gitfs_provider git_pillar_provider salt_event_pub_hwm event_publisher_pub_hwm enable_fqdns_grains
	state_output_pct state_compress_ids output color color_theme auth_events_autosign_grains event_return_queue_max_seconds
	autosign_timeout syndic_master_port pillar_dirs top_dirs engines_dirs returner_dirs roster roster_file roster_defaults
	winrepo_provider`

func isHarmless(option string) bool {
	return stock.MasterOptions().Has(option) && matchesAny(harmless, option) || matchesAny(harmlessWithoutDefault, option)
}

// sortTheRest decides about each option that no step has carried. It never quotes a value, which may be a secret.
func (im *importer) sortTheRest() {
	c, site := im.salt, &value.Map{}
	for key, v := range c.All() {
		name := key.(string)
		switch meaning := meaningOf(name); {
		case im.table.Has("external_auth") && matchesAny(loginOptions, name) && v != nil:
			site.Set(name, v)
		case im.handled[name] || matchesAny(read, name) || isDefault(name, v):
		case name == "on_demand_ext_pillar" && !value.Truth(v):
		case im.hasPython() && (matchesAny(pythonOptions, name) || matchesAny(moduleOptions, name)):
			site.Set(name, v)
		case meaning != "":
			c.blockf(name, "is not carried: %s", meaning)
		case isHarmless(name):
			im.Tuning = append(im.Tuning, name)
		case stock.MasterOptions().Has(name):
			c.blockf(name, "is not carried: the master has no such option")
		default:
			site.Set(name, v)
		}
	}
	slices.Sort(im.Tuning)
	im.carrySiteOptions(site)
	im.checkTransports()
	im.checkAutosignFolder()
}

// isDefault reports whether Salt behaves as if the option were not set.
func isDefault(option string, v any) bool {
	otherwise := stock.MasterOptions().Get(option)
	if isSites(option) {
		return false // it has no default
	}
	return value.Equal(v, otherwise) || !value.Truth(v) && !value.Truth(otherwise)
}

// isSites reports whether an option means nothing to Salt itself.
func isSites(option string) bool {
	return !stock.MasterOptions().Has(option) && meaningOf(option) == "" && !isHarmless(option)
}

func meaningOf(option string) string {
	for _, row := range blocking {
		if matchesAny(row.patterns, option) {
			return row.meaning
		}
	}
	return ""
}

func matchesAny(patterns, option string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, option) // the patterns are well formed
		return matched
	})
}

// carrySiteOptions carries the options that mean nothing to Salt itself, for the templates and modules that read them.
func (im *importer) carrySiteOptions(site *value.Map) {
	c, known := im.salt, slices.Sorted(maps.Keys(tenantKeys()))
	for key, v := range site.All() {
		name := key.(string)
		if near := config.Nearest(name, known); near != "" && len(name) >= len(near)-2 && isSites(name) {
			c.warnf(name, "is carried in salt_options, for templates; if it is a slip for %s, Salt ignored it too", near)
		}
		if contains(v, isBeyondTOML) {
			c.blockf(name, "has a null, or a key that is not text, which TOML cannot hold; templates would read another value")
		}
		if !im.hasPython() {
			im.checkSDB(name, v)
		}
	}
	if site.Len() == 0 {
		return
	}
	if im.trial.add(value.MapOf("salt_options", site)) != nil {
		site = im.trial.addParts("salt_options", site, func(name, _ any, why error) {
			c.blockf(name.(string), "is not carried, so templates cannot read it: %v", why)
		}).(*value.Map)
	}
	im.table.Set("salt_options", site)
}

// checkSDB blocks an option with a value that Salt fetches from a secret store at its start.
func (im *importer) checkSDB(option string, v any) {
	if contains(v, isSDB) {
		im.salt.blockf(option, "has an sdb:// value, which would be taken as it is written")
	}
}

func isSDB(v any) bool {
	text, _ := v.(string)
	return strings.HasPrefix(text, "sdb://")
}

func (im *importer) checkTransports() {
	c := im.salt
	if c.Get("transport") == "ws" {
		c.blockf("transport", "is not carried: minions on ws cannot connect, so move them to tcp first")
	}
	if c.Map.Map("transport_opts").Len() > 0 {
		c.blockf("transport_opts", "is not carried: every port takes tcp and ZeroMQ and none takes ws; add the other transport's ports to listen")
	}
}

func (im *importer) checkAutosignFolder() {
	dir := filepath.Join(im.salt.pkiDir(), "minions_autosign")
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // Salt makes the folder, and leaves it empty
		im.blockf("minions_autosign", "%s is not read, so the ids in it will be pending; use join tokens or autosign_file", dir)
	}
}
