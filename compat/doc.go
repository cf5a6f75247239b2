// Package compat has no code: its tests hold today's Strait to what earlier releases wrote and offered.
// docs/install.md says what a release promises.
package compat
