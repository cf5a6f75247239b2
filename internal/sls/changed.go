package sls

import (
	"strait/internal/sls/stock"
	"strait/internal/value"
)

// Changed returns the options that differ from Salt's defaults, less those that hold credentials.
func (o *MasterOptions) Changed() *value.Map {
	changed := &value.Map{}
	for name, v := range o.all().All() {
		if usual, known := stock.MasterOptions().Lookup(name); !known || !value.Equal(v, usual) {
			changed.Set(name, v)
		}
	}
	return changed
}
