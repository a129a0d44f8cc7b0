package report

import (
	"github.com/picket-ha/picket/quorum/ledger"
)

// Status is how a cluster stands, as one node sees it.
type Status struct {
	Cluster  string       `json:"cluster"`
	Node     string       `json:"node"` // that reports
	Version  string       `json:"version"`
	Revision uint64       `json:"revision"` // of the configuration
	Index    ledger.Index `json:"index"`    // of the ledger

	Quorate      bool    `json:"quorate"`
	LeaseSeconds float64 `json:"lease_seconds"`
	Leader       string  `json:"leader"`
	Maintenance  bool    `json:"maintenance"`

	// Survives says that the loss of any one member would leave every service
	// running, but for the Limits that the configuration itself sets.
	Survives bool     `json:"survives"`
	Summary  string   `json:"summary"`
	Risks    []string `json:"risks"` // why not
	Limits   []string `json:"limits"`
	Troubles []string `json:"troubles"` // of the node that reports

	Members  map[string]Member  `json:"members"`
	Services map[string]Service `json:"services"`
}

// StatusOf describes the view.
func StatusOf(v *View) Status {
	s := Status{
		Node: v.Node, Version: v.Version, Leader: v.Leader, Quorate: v.Quorate, LeaseSeconds: max(v.Lease, 0).Seconds(),
		Troubles: texts(v.Troubles), Members: membersOf(v), Services: ServicesOf(v),
	}
	if v.State != nil {
		s.Revision, s.Index, s.Maintenance = v.State.Config.Revision, v.State.Index, v.State.Maintenance
	}
	if v.Model != nil {
		s.Cluster = v.Model.Config.Cluster.Name
	}
	if doubt := v.Doubt(); doubt != "" {
		s.Summary, s.Risks, s.Limits = "Cannot tell whether a failure would be survived: "+doubt, []string{doubt}, []string{}
		return s
	}
	s.Risks, s.Limits = texts(risks(v, s.Services)), limits(v.Model)
	if s.Survives = len(s.Risks) == 0; s.Survives {
		s.Summary = "Would survive the failure of any one member"
	} else {
		s.Summary = "Would NOT survive a failure now: " + s.Risks[0]
	}
	return s
}
