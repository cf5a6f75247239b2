package ops

// PublicURL returns where users reach the API and the console, with no final slash. It is "" if the host has not said.
func (s *Service) PublicURL() string { return s.registry.Routing().Host().PublicURL() }
