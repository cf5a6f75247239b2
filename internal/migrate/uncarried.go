package migrate

import (
	"maps"
	"path"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/value"
)

// read are the options that an import acts on without there being a key for them.
const read = `root_dir pki_dir cachedir include default_include interface ret_port publish_port id gpg_keydir key_pass
	signing_key_pass cluster_key_pass cluster_pki_dir master_sign_pubkey master_sign_key_name master_pubkey_signature
	master_use_pubkey_signature`

// meanings say what it means to go without an option. The first row with a pattern that matches decides.
var meanings = []struct{ patterns, meaning string }{
	{"reactor reactor_* thorium*", "there are no reactors, so events start nothing; have a program follow the API's /events"},
	{"engines engines_dirs schedule", "the master runs no engines and no schedule; call master run from a timer"},
	{"order_masters syndic*", "there is no syndic; minions behind one must connect to this master themselves"},
	{"cluster_*", "there is no cluster of this kind; its key and its minions' keys are carried"},
	{"ssh_* roster* enable_ssh_minions thin_* regen_thin", "there is no salt-ssh; Salt's own goes on working beside this master"},
	{"external_auth auth.* eauth_* token_* keep_acl_in_token permissive_acl",
		"nobody can log in to the API until you add them with master user add, which takes the same lists of rights"},
	{"publisher_acl* client_acl* sudo_acl", "only the owner of data_dir may run commands locally; give others rights with master user add"},
	{"rest_* netapi_* api_*", "salt-api's routes are served where the table [api] says"},
	{"peer_run", "minions cannot start runners"},
	{"master_tops* external_nodes", "minions get only the states that top files give them"},
	{"master_job_cache ext_job_cache event_return* job_cache* archive_jobs runner_returns",
		"jobs and returns go only to the master's own store; read them through the API"},
	{"cache keys.cache_driver", "only keys and caches that Salt keeps as plain files are read; minions report grains and mine data again by themselves"},
	{"extension_modules module_dirs *_dirs extmod_*", "no Python runs on the master; modules for minions are served from the file roots as before"},
	{"open_mode", "a minion whose key changes is denied until its old key is deleted"},
	{"pillar_opts", "pillars have no key master with the master's configuration"},
	{"on_demand_ext_pillar", "pillar.ext is refused"},
	{"autosign_timeout", "the folder minions_autosign is not read; use join tokens or autosign_file"},
	{"saltenv environment lock_saltenv", "the master holds no minion to one environment; a policy's file rules can"},
	{"hgfs_* svnfs_* s3* azurefs* minionfs_*", "the backends are roots, gitfs and fileserver_http"},
	{"winrepo_* win_repo*", "the master does not fetch the Windows repository; put it in a file root, or among gitfs_remotes"},
	{"fileserver_followsymlinks fileserver_ignoresymlinks", "symlinks are followed as far as they stay within the roots"},
	{"git_pillar_includes", "remotes of one environment can always include each other's files"},
	{"renderer_whitelist renderer_blacklist decrypt_pillar_default decrypt_pillar_renderers", "the renderers are jinja, yaml, json and gpg"},
	{"pillar_safe_render_error", "a minion is never told why its pillar failed; the log is"},
	{"gpg_decrypt_must_succeed", "a message that cannot be decrypted always fails the pillar"},
	{"vault* *.vault sdb* nacl*", "templates cannot reach a secret store; fetch secrets with a cmd_json ext_pillar"},
	{"range_server", "there are no R@ targets"},
	{"discovery", "the master does not announce itself; minions need its address"},
	{"presence_events", "ask runner manage.present instead"},
	{"drop_messages_signature_fail", "a message with a bad signature is dropped wherever require_minion_sign_messages is on"},
	{"publish_signing_algorithm", "each minion gets signatures of the kind that it uses itself"},
	{"state_verbose state_output* output* color* cli_summary show_timeout show_jid", "give master run the flag for it"},
	{"user", "the master runs as the user that starts it, who must be able to read the roots"},
	{"log_* key_logfile", "the log goes to standard error; see --log-level and --log-format"},
	{"rotate_aes_key ping_on_rotate", "no loss: each minion has keys of its own, so deleting one disturbs no other"},
	{"zmq_filtering", "no loss: a job is only ever sent to the minions that it targets"},
	{"worker_* sock_* pidfile max_open_files *_niceness zmq_* *_hwm ipc_* tcp_* con_cache key_cache *_cache *_cache_* " +
		"memcache_* loop_interval *_interval verify_env permissive_pki_access keysize ipv6 gitfs_provider git_pillar_provider " +
		"*_global_lock *_depth *_refspecs *_verify_config master_stats* enable_*_grains fileserver_limit_traversal",
		"no loss: it tunes a part of Salt that this master does not have"},
}

// explainTheRest warns of each option that no step has carried. It never quotes a value, which may be a secret.
func (im *importer) explainTheRest() {
	known := slices.Sorted(maps.Keys(tenantKeys()))
	for key, v := range im.salt.All() {
		name := key.(string)
		switch meaning := meaningOf(name); {
		case im.handled[name] || slices.Contains(strings.Fields(read), name):
		case name == "transport" || name == "transport_opts":
			if im.salt.Get("transport") == "ws" && name == "transport" || im.salt.Map.Map(name).Has("ws") {
				im.salt.warnf(name, "is not carried: minions on ws cannot connect, so move them to tcp first")
			} else if table, _ := v.(*value.Map); table.Len() > 0 {
				im.salt.warnf(name, "is not carried: every port takes tcp and ZeroMQ, so add the other transport's ports to listen")
			}
		case meaning != "":
			im.salt.warnf(name, "is not carried: %s", meaning)
		case config.Nearest(name, known) != "":
			im.salt.warnf(name, "is not carried, and has no effect here; if it is a slip for %s, Salt ignored it too", config.Nearest(name, known))
		default:
			im.salt.warnf(name, "is not carried: there is no such option here, and templates cannot read it from opts or config.get")
		}
	}
}

func meaningOf(option string) string {
	for _, row := range meanings {
		for pattern := range strings.FieldsSeq(row.patterns) {
			if matched, _ := path.Match(pattern, option); matched { // the patterns are well formed
				return row.meaning
			}
		}
	}
	return ""
}
