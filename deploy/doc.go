// Package deploy is the units, packaging, example configurations and alert rules, and their tests.
// The manual is docs/install.md, and scripts/test-install tries the packages themselves.
package deploy
