package config

import "time"

// Report sends the table of usage.
type Report struct {
	Via   []string      `yaml:"via" doc:"The notifiers to send through. A mail has the HTML page attached."`
	To    []string      `yaml:"to" doc:"Addresses in place of the notifier's own."`
	Since time.Duration `yaml:"since" default:"7d" min:"1s" doc:"How much time it covers, up to now."`
	Fleet bool          `yaml:"fleet" doc:"Cover every host of the fleet."`
}

func (*Report) mainKey() string { return "via" }

func (r *Report) check(d *decoder, s section) {
	if via, _ := s.get("via"); !s.has("via") || len(via.items()) == 0 {
		d.failf(s.place(), "report needs a notifier: `report: NAME`, or `report: {via: NAME}` with to or since")
	}
	r.Via = d.checkRecipients(s, r.Via, r.To)
	for _, to := range r.To {
		if to == Owner || to == Intruder {
			d.failf(s.at("to"), "a report is about everyone, so it has no %s; give an address", to)
		}
	}
	if r.Fleet && d.config.Store.KeyFile == "" && d.config.Unresolved("store") == nil {
		d.failf(s.at("fleet"), "this watcher is not part of a fleet; set store.redis and store.key_file, or remove fleet")
	}
}
