package api

// The operator's routes say {name}, since {tenant} would turn away one that is suspended or not served.
func tenantRoutes() []route {
	return []route{
		{"GET /v1/tenants", operator, listTenants},
		{"POST /v1/tenants", operator, addTenant},
		{"GET /v1/tenants/{name}", operator, showTenant},
		{"PUT /v1/tenants/{name}", operator, updateTenant},
		{"DELETE /v1/tenants/{name}", operator, removeTenant},
		{"POST /v1/tenants/{name}/suspend", operator, suspendTenant},
		{"POST /v1/tenants/{name}/resume", operator, resumeTenant},
		{"GET /v1/tenants/{tenant}/usage", anyUser, showUsage},
	}
}

// A TenantTable has the keys of a [tenant.NAME] table, in TOML. It can name the host's files and programs, so only the
// host's operator may send or see one.
type TenantTable struct {
	Name     string `json:"name,omitempty"`
	Settings string `json:"settings"`
	// Adopt lets a new tenant keep the users, keys and data that the store still has under its name.
	Adopt bool `json:"adopt,omitempty"`
}

func listTenants(r *request) (any, error) { return r.server.master.DescribeTenants(r.ctx) }

func addTenant(r *request) (any, error) {
	var table TenantTable
	if err := r.decode(&table); err != nil {
		return nil, err
	}
	add := r.server.master.AddTenant
	if table.Adopt {
		add = r.server.master.AdoptTenant
	}
	if err := add(r.ctx, r.who.name, table.Name, table.Settings); err != nil {
		return nil, err
	}
	return r.server.master.DescribeTenant(r.ctx, table.Name)
}

func showTenant(r *request) (any, error) {
	name := r.http.PathValue("name")
	if name == impliedTenant {
		only, err := r.server.master.Tenant("")
		if err != nil {
			return nil, err
		}
		name = only.Name()
	}
	return r.server.master.DescribeTenant(r.ctx, name)
}

// updateTenant takes dry_run, to get the table as it would be stored.
func updateTenant(r *request) (any, error) {
	table := TenantTable{Name: r.http.PathValue("name")}
	if err := r.decode(&table); err != nil {
		return nil, err
	}
	if table.Name != r.http.PathValue("name") {
		return nil, invalid("a tenant cannot be renamed")
	}
	if table.Settings == "" {
		return nil, invalid("the settings are empty; they replace all that the tenant has")
	}
	if r.http.URL.Query().Has("dry_run") {
		settings, err := r.server.master.CheckUpdate(r.ctx, table.Name, table.Settings)
		return TenantTable{Name: table.Name, Settings: settings}, err
	}
	if err := r.server.master.UpdateTenant(r.ctx, r.who.name, table.Name, table.Settings); err != nil {
		return nil, err
	}
	return showTenant(r)
}

// removeTenant takes dry_run, to learn whether it would refuse.
func removeTenant(r *request) (any, error) {
	if r.http.URL.Query().Has("dry_run") {
		return nil, r.server.master.CheckRemoval(r.ctx, r.http.PathValue("name"))
	}
	return nil, r.server.master.RemoveTenant(r.ctx, r.who.name, r.http.PathValue("name"))
}

func suspendTenant(r *request) (any, error) {
	return nil, r.server.master.SuspendTenant(r.ctx, r.who.name, r.http.PathValue("name"))
}

func resumeTenant(r *request) (any, error) {
	return nil, r.server.master.ResumeTenant(r.ctx, r.who.name, r.http.PathValue("name"))
}

func showUsage(r *request) (any, error) { return r.tenant.Usage(r.ctx) }
