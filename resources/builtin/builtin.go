// Package builtin lists the kinds of resource that Picket comes with.
package builtin

import (
	"github.com/picket-ha/picket/resources"
	"github.com/picket-ha/picket/resources/awsip"
	"github.com/picket-ha/picket/resources/dns"
	"github.com/picket-ha/picket/resources/ip"
	"github.com/picket-ha/picket/resources/ocf"
	"github.com/picket-ha/picket/resources/postgres"
	"github.com/picket-ha/picket/resources/process"
	"github.com/picket-ha/picket/resources/systemd"
)

// All returns every kind.
func All() []resources.Kind {
	return []resources.Kind{ip.Kind, process.Kind, postgres.Kind, ocf.Kind, systemd.Kind, awsip.Kind, dns.Kind}
}

// Lookup finds a kind by the name that a configuration gives it.
func Lookup(name string) (resources.Kind, bool) {
	for _, kind := range All() {
		if kind.Name == name {
			return kind, true
		}
	}
	return resources.Kind{}, false
}
