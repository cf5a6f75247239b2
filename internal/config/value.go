package config

// Value returns what the file has under a key, as the TOML library gives it, or nil. The caller must not change it.
func (f *File) Value(key ...string) any {
	var data any = f.data()
	for _, part := range key {
		table, _ := data.(map[string]any)
		data = table[part]
	}
	return data
}
