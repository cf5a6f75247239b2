package sls

import (
	"cmp"
	"errors"
	"time"

	"strait/internal/config"
	"strait/internal/jinja"
	"strait/internal/jinja/py"
)

const (
	defaultTimeout   = 10 * time.Second
	defaultCacheSize = 256 << 20
)

// Config holds a tenant's settings for rendering, under Salt's names where it has them. The zero value is Salt's
// default.
type Config struct {
	HostConfig
	OwnConfig
	HasPython bool // the tenant may run Python, so Pipeline may name any renderer
}

// OwnConfig is the keys that the tenant may set.
type OwnConfig struct {
	Pipeline       string   `toml:"renderer"`      // for files that name none
	JinjaEnv       JinjaEnv `toml:"jinja_env"`     // for top files
	JinjaSLSEnv    JinjaEnv `toml:"jinja_sls_env"` // for the rest
	TrimBlocks     bool     `toml:"jinja_trim_blocks"`
	LstripBlocks   bool     `toml:"jinja_lstrip_blocks"`
	AllowUndefined bool     `toml:"allow_undefined"`
	GPGKeys        string   `toml:"gpg_keys"` // exported secret keys, beside those in GPGKeyDir
}

// HostConfig is the keys that only the host sets.
type HostConfig struct {
	GPGKeyDir string `toml:"gpg_keydir"` // the caller resolves a relative one

	// The budget of one render, with all that it imports, and the memory for what is remembered.
	MaxSteps  int             `toml:"render_max_steps"`
	MaxBytes  config.Size     `toml:"render_max_bytes"`
	Timeout   config.Duration `toml:"render_timeout"`
	CacheSize config.Size     `toml:"render_cache_size"`
}

// JinjaEnv holds the settings of a Jinja environment. A file can change them for itself, by a first line such as
//
//	#jinja2: {"trim_blocks": true}
type JinjaEnv struct {
	BlockStart          string `toml:"block_start_string" json:"block_start_string"`
	BlockEnd            string `toml:"block_end_string" json:"block_end_string"`
	VariableStart       string `toml:"variable_start_string" json:"variable_start_string"`
	VariableEnd         string `toml:"variable_end_string" json:"variable_end_string"`
	CommentStart        string `toml:"comment_start_string" json:"comment_start_string"`
	CommentEnd          string `toml:"comment_end_string" json:"comment_end_string"`
	LineStatementPrefix string `toml:"line_statement_prefix" json:"line_statement_prefix"`
	LineCommentPrefix   string `toml:"line_comment_prefix" json:"line_comment_prefix"`
	NewlineSequence     string `toml:"newline_sequence" json:"newline_sequence"`
	TrimBlocks          bool   `toml:"trim_blocks" json:"trim_blocks"`
	LstripBlocks        bool   `toml:"lstrip_blocks" json:"lstrip_blocks"`
	KeepTrailingNewline bool   `toml:"keep_trailing_newline" json:"keep_trailing_newline"`
}

func (c *Config) check() error {
	if c.MaxSteps < 0 || c.MaxBytes < 0 || c.Timeout < 0 || c.CacheSize < 0 {
		return errors.New("render_max_steps, render_max_bytes, render_timeout and render_cache_size cannot be negative")
	}
	for key, env := range map[string]JinjaEnv{"jinja_env": c.JinjaEnv, "jinja_sls_env": c.JinjaSLSEnv} {
		if _, err := new(jinja.Env).Parse(key, "", jinja.Options(env)); err != nil {
			return config.KeyErrorf(key, "%s: %w", key, errors.Unwrap(err))
		}
	}
	return nil
}

func (c *Config) jinjaEnv(sls string) JinjaEnv {
	env := c.JinjaSLSEnv
	if sls == "" {
		env = c.JinjaEnv
	}
	env.TrimBlocks = env.TrimBlocks || c.TrimBlocks
	env.LstripBlocks = env.LstripBlocks || c.LstripBlocks
	return env
}

// Limits returns c with the defaults filled in, for people to read.
func (c HostConfig) Limits() HostConfig {
	c.MaxSteps, c.MaxBytes = cmp.Or(c.MaxSteps, py.DefaultSteps), cmp.Or(c.MaxBytes, py.DefaultBytes)
	c.Timeout, c.CacheSize = cmp.Or(c.Timeout, config.Duration(defaultTimeout)), cmp.Or(c.CacheSize, defaultCacheSize)
	return c
}
